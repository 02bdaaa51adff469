// graph-opt bisect: names the rewrite that changes the outputs, or the node that a backend gets wrong.
#include "ir/onnx/export/weight_file.h"
#include "passes/checking/bisection.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/output/census.h"
#include "tools/cli/output/verification.h"

namespace graphopt::cli {
namespace {

absl::StatusOr<Bisection> FindCulprit(Model& model, Workspace& workspace) {
  ABSL_RETURN_IF_ERROR(workspace.Retarget(model));
  ABSL_ASSIGN_OR_RETURN(const VerifyOptions options,
                        VerifyOptionsFor(model, workspace.inputs, workspace.limit_options.limits()));
  const Progress progress("Bisecting");
  if (workspace.backend_options.name.empty()) {
    ABSL_ASSIGN_OR_RETURN(Bisection found,
                          BisectPipeline(model, workspace.pipeline(), workspace.pass_options(), options));
    if (!found.culprit && !found.mismatch.empty()) return OutputsDiffer(found.mismatch, ", but not each time");
    return found;
  }
  // Only the first attempt, which is of the whole model, is worth observing.
  bool is_first = true;
  const Engine engine = [&](const Model& part, absl::Span<const Datum> data) -> absl::StatusOr<std::vector<Datum>> {
    ABSL_ASSIGN_OR_RETURN(const Executable executable, workspace.Compile(part, std::exchange(is_first, false)));
    return executable.Run(data);
  };
  return BisectEngine(model, engine, options);
}

// Without the header that says which opsets it has.
std::string GraphText(const std::optional<Model>& model) {
  if (!model) return "";
  const absl::StatusOr<std::string> text = DumpText(*model, nullptr);
  return text.ok() ? text->substr(text->find("\n>\n") + 3) : std::string(text.status().message());
}

std::string Accusation(const Culprit& culprit, const Workspace& workspace) {
  if (!workspace.backend_options.name.empty()) {
    return absl::StrCat("backend ", workspace.backend().name, " leaves the reference at ", culprit.node);
  }
  if (culprit.rule.empty()) return absl::StrCat("pass ", culprit.pass, " changes the outputs");
  return absl::StrCat("rewrite ", culprit.number, ", by rule ", culprit.rule, " in pass ", culprit.pass, " at ",
                      culprit.node, ", changes the outputs");
}

void PrintCulprit(const Culprit& culprit, const std::string& folder, const Workspace& workspace) {
  Print(absl::StrCat("Found: ", Accusation(culprit, workspace), "\n", culprit.mismatch));
  if (culprit.before) Print(absl::StrCat(culprit.after ? "\nBefore:\n" : "\n", GraphText(culprit.before)));
  if (culprit.after) Print("\nAfter:\n" + GraphText(culprit.after));
  if (!culprit.reproducer) return;
  const int64_t nodes = Census(culprit.reproducer->model).nodes;
  Print(absl::StrCat("\nWrote ", nodes, nodes == 1 ? " node" : " nodes", " with inputs and expected outputs to ",
                     Printable(folder),
                     culprit.reproducer->reproduces ? "" : ", though the fault only shows in the whole model"));
}

Json::Object ToJson(const Culprit& culprit, const std::string& folder) {
  Json::Object report = {{"found", true}, {"node", culprit.node}, {"mismatch", culprit.mismatch}};
  if (!culprit.pass.empty()) report.emplace_back("pass", culprit.pass);
  if (!culprit.rule.empty()) report.insert(report.end(), {{"rule", culprit.rule}, {"rewrite", culprit.number}});
  if (culprit.before) report.emplace_back("before", GraphText(culprit.before));
  if (culprit.after) report.emplace_back("after", GraphText(culprit.after));
  if (culprit.reproducer) {
    report.emplace_back("reproducer", Json::Object{{"folder", folder},
                                                   {"nodes", Census(culprit.reproducer->model).nodes},
                                                   {"reproduces", culprit.reproducer->reproduces}});
  }
  return report;
}

}  // namespace

absl::Status BisectCommand(const CommandLine& line, Workspace& workspace) {
  std::string path;
  std::string folder = "reproducer";
  bool skips_reproducer = false;
  FlagGroup backend_flags = workspace.BackendFlags();
  backend_flags.flags.front().help = "Searches the nodes on this backend instead of the rewrites.";
  ABSL_RETURN_IF_ERROR(line.Parse({
      {"Options",
       {
           ModelFlag(path),
           {"-o,--output-dir", &folder, "DIR", "Where the reproducer goes. The default is ./reproducer."},
           {"--no-reproducer", &skips_reproducer, "", "Writes none."},
           workspace.OpsetFlag(),
           workspace.JsonFlag(),
       }},
      workspace.inputs.Flags(),
      backend_flags,
      workspace.interface.Flags(),
      workspace.PipelineFlags(),
      workspace.DebugFlags(),
  }));
  ABSL_RETURN_IF_ERROR(workspace.Assemble());
  ABSL_ASSIGN_OR_RETURN(Model* const model, workspace.Load(path));
  absl::StatusOr<Bisection> found = FindCulprit(*model, workspace);
  if (!found.ok()) return WithContext(Quoted(path), found.status());
  if (!found->culprit) {
    const Json::Array gaps(found->gaps.begin(), found->gaps.end());
    workspace.Report(Json::Object{{"found", false}, {"not_compared", gaps}}, [&] {
      Print("The outputs match; there is nothing to find.");
      PrintVerification({.gaps = found->gaps});
    });
    return absl::OkStatus();
  }
  Culprit& culprit = *found->culprit;
  if (skips_reproducer) culprit.reproducer.reset();
  if (culprit.reproducer) {
    ABSL_RETURN_IF_ERROR(WithContext(Accusation(culprit, workspace), SaveReproducer(*culprit.reproducer, folder)));
  }
  workspace.Report(ToJson(culprit, folder), [&] { PrintCulprit(culprit, folder, workspace); });
  const std::string& name = culprit.rule.empty() ? culprit.pass : culprit.rule;
  return OutputsDiffer(Quoted(path), ": ", Accusation(culprit, workspace),
                       name.empty() ? "; try -O0 or another backend" : "; leave it out with --skip " + name);
}

}  // namespace graphopt::cli
