// graph-opt bisect: names the rewrite that changes the outputs, or the node that a backend gets wrong.
#include "passes/checking/bisect.h"

#include "graphopt/ir/onnx.h"
#include "ir/eval/work.h"
#include "ir/onnx/encoding/data_set.h"
#include "ir/onnx/export/weight_file.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/output/census.h"
#include "tools/cli/output/verification.h"

namespace graphopt::cli {
namespace {

namespace fs = std::filesystem;

struct Outcome {
  std::optional<Culprit> culprit;
  // What was not put to the test.
  std::vector<std::string> gaps;
};

absl::StatusOr<Outcome> FindRewrite(const Model& model, const InputOptions& inputs, Workspace& workspace) {
  Model optimized = model.Clone();
  ABSL_RETURN_IF_ERROR(workspace.Optimize(optimized));
  ABSL_ASSIGN_OR_RETURN(const Verification verification,
                        CompareModels(model, optimized, inputs, workspace.limit_options.limits()));
  if (verification.mismatch.empty()) return Outcome{.gaps = verification.gaps};
  const Progress progress("Bisecting");
  const Trial& trial = verification.trials.back();
  ABSL_ASSIGN_OR_RETURN(const Baseline baseline, Baseline::Record(model, trial.inputs, trial.forcing));
  PassOptions options = workspace.pass_options();
  options.observers.clear();
  ABSL_ASSIGN_OR_RETURN(std::optional<Culprit> culprit, BisectRewrites(model, baseline, workspace.pipeline(), options));
  if (!culprit) return OutputsDiffer(verification.mismatch, ", but not each time");
  absl::StrAppend(&culprit->mismatch, ", on ", trial.description);
  return Outcome{std::move(culprit)};
}

absl::StatusOr<Outcome> FindNode(const Model& model, const InputOptions& inputs, Workspace& workspace) {
  // The trials that would tell the model from another lead through all of it.
  ABSL_ASSIGN_OR_RETURN(const Verification verification,
                        CompareModels(model, model, inputs, workspace.limit_options.limits()));
  const Progress progress("Bisecting");
  // Only the first attempt, which is of the whole model, is worth observing.
  bool is_first = true;
  const Engine engine = [&](const Model& part, absl::Span<const Datum> data) -> absl::StatusOr<std::vector<Datum>> {
    ABSL_ASSIGN_OR_RETURN(const Executable executable, workspace.Compile(part, data, std::exchange(is_first, false)));
    return executable.Run(data);
  };
  for (const Trial& trial : verification.trials) {
    ABSL_ASSIGN_OR_RETURN(const Baseline baseline, Baseline::Record(model, trial.inputs, trial.forcing));
    ABSL_ASSIGN_OR_RETURN(const Model pinned, baseline.Pin(model, trial.inputs));
    absl::StatusOr<std::optional<Culprit>> culprit = BisectNodes(pinned, trial.inputs, engine);
    if (!culprit.ok()) return WithContext("on " + trial.description, culprit.status());
    if (!*culprit) continue;
    absl::StrAppend(&(*culprit)->mismatch, ", on ", trial.description);
    return Outcome{*std::move(culprit)};
  }
  return Outcome{.gaps = verification.gaps};
}

absl::StatusOr<Outcome> FindCulprit(Model& model, const InputOptions& inputs, Workspace& workspace) {
  ABSL_RETURN_IF_ERROR(workspace.Retarget(model));
  const ModelLimits limits = workspace.limit_options.limits();
  const WorkLimit limit(limits);
  return (workspace.backend_options.name.empty() ? FindRewrite : FindNode)(model, inputs, workspace);
}

absl::Status Save(const Reproducer& reproducer, const fs::path& folder) {
  const fs::path data_set = folder / "test_data_set_0";
  // An earlier reproducer may have had more inputs.
  std::error_code error;
  for (size_t i = reproducer.inputs.size(); fs::remove(data_set / absl::StrCat("input_", i, ".pb"), error);) ++i;
  ABSL_RETURN_IF_ERROR(WriteInputFiles(data_set, reproducer.model, reproducer.inputs));
  ABSL_RETURN_IF_ERROR(WriteOutputFiles(data_set, reproducer.model, reproducer.outputs));
  return SaveModel(reproducer.model, folder / "model.onnx");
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
  InputOptions inputs;
  FlagGroup backend_flags = workspace.BackendFlags();
  backend_flags.flags.front().help = "Searches the nodes on this backend instead of the rewrites.";
  ABSL_RETURN_IF_ERROR(line.Parse({
      {"Options",
       {
           ModelFlag(path),
           {"-o,--output-dir", &folder, "DIR", "Where the reproducer goes. The default is ./reproducer."},
           workspace.OpsetFlag(),
           workspace.JsonFlag(),
       }},
      inputs.Flags(),
      backend_flags,
      workspace.interface.Flags(),
      workspace.PipelineFlags(),
      workspace.DebugFlags(),
  }));
  ABSL_RETURN_IF_ERROR(workspace.Assemble());
  ABSL_ASSIGN_OR_RETURN(Model* const model, workspace.Load(path));
  const absl::StatusOr<Outcome> found = FindCulprit(*model, inputs, workspace);
  if (!found.ok()) return WithContext(Quoted(path), found.status());
  if (!found->culprit) {
    const Json::Array gaps(found->gaps.begin(), found->gaps.end());
    Print(workspace.json ? Json(Json::Object{{"found", false}, {"not_compared", gaps}}).ToString()
                         : "The outputs match; there is nothing to find.");
    if (!workspace.json) PrintVerification({.gaps = found->gaps});
    return absl::OkStatus();
  }
  const Culprit& culprit = *found->culprit;
  if (culprit.reproducer) {
    ABSL_RETURN_IF_ERROR(WithContext(Accusation(culprit, workspace), Save(*culprit.reproducer, folder)));
  }
  if (workspace.json) {
    Print(Json(ToJson(culprit, folder)).ToString());
  } else {
    PrintCulprit(culprit, folder, workspace);
  }
  const std::string& name = culprit.rule.empty() ? culprit.pass : culprit.rule;
  return OutputsDiffer(Quoted(path), ": ", Accusation(culprit, workspace),
                       name.empty() ? "; try -O0 or another backend" : "; leave it out with --skip " + name);
}

}  // namespace graphopt::cli
