// graph-opt optimize: from an ONNX file to a simpler one.
#include <algorithm>

#include "graphopt/ir/onnx.h"
#include "tools/cli/census.h"
#include "tools/cli/commands.h"
#include "tools/cli/verification.h"

namespace graphopt::cli {
namespace {

struct OptimizeOptions {
  std::string input;
  std::string output;
  bool verify = false;
  SaveOptions save;
  InputOptions inputs;
};

absl::StatusOr<OptimizeOptions> Parse(const CommandLine& line, Workspace& workspace) {
  OptimizeOptions options;
  std::string output;
  ABSL_RETURN_IF_ERROR(line.Parse({
      {"Options",
       {
           {"IN", &options.input, "", "The model: .onnx, or .onnxtxt for ONNX's text syntax."},
           {"out", &output, "", "The same as -o."},
           {"-o,--output", &options.output, "OUT", "Where the result goes. Without it, there is only the report."},
           {"--verify", &options.verify, "", "Compares the outputs before and after; writes nothing if they differ."},
           {"--external-data", &options.save.external_data, "", "Puts the weights in OUT.data, as past 2 GiB."},
           workspace.JsonFlag(),
       }},
      workspace.PipelineFlags(),
      options.inputs.Flags(),
      workspace.DebugFlags(),
  }));
  if (!output.empty() && !options.output.empty()) return WrongUsage("there are two output files; give one");
  if (!output.empty()) options.output = output;
  return options;
}

void PrintRules(const Statistics& statistics) {
  std::vector<std::pair<std::string, int64_t>> rules(statistics.rewrites().begin(), statistics.rewrites().end());
  std::ranges::stable_sort(rules, [](const auto& a, const auto& b) { return a.second > b.second; });
  Table table({"rule", ">rewrites"});
  for (const auto& [name, count] : rules) table.Add({name, FormatCount(count)});
  table.Print();
}

}  // namespace

absl::Status OptimizeCommand(const CommandLine& line, Workspace& workspace) {
  ABSL_ASSIGN_OR_RETURN(const OptimizeOptions options, Parse(line, workspace));
  ABSL_RETURN_IF_ERROR(workspace.Assemble());
  ABSL_ASSIGN_OR_RETURN(Model* const model, workspace.Load(options.input));
  const Census before(*model);
  const Model original = options.verify ? model->Clone() : Model{};
  ABSL_RETURN_IF_ERROR(workspace.Optimize(*model));
  const Census after(*model);

  Verification verification;
  if (options.verify) {
    ABSL_ASSIGN_OR_RETURN(verification, CompareModels(original, *model, options.inputs));
  }
  const bool writes = verification.mismatch.empty() && !options.output.empty();
  if (writes) {
    const Progress progress("Writing " + options.output);
    ABSL_RETURN_IF_ERROR(SaveModel(*model, options.output, options.save));
  }

  if (workspace.json) {
    const auto& rewrites = workspace.statistics().rewrites();
    Json::Object report = {{"before", before.ToJson()},
                           {"after", after.ToJson()},
                           {"rules", Json::Object(rewrites.begin(), rewrites.end())}};
    if (options.verify) report.emplace_back("verification", verification.ToJson());
    if (writes) report.emplace_back("output", options.output);
    Print(Json(report).ToString());
  } else {
    SideBySide(before, after, "before", "after").Print();
    PrintRules(workspace.statistics());
    if (options.verify) verification.Print();
    if (writes) Print("\nWrote " + Printable(options.output));
  }
  if (verification.mismatch.empty()) return absl::OkStatus();
  return OutputsDiffer(Quoted(options.input), ": ", verification.mismatch,
                       "; nothing was written; graph-opt bisect with the same flags names the rewrite");
}

}  // namespace graphopt::cli
