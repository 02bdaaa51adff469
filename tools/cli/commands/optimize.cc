// graph-opt optimize: from an ONNX file to a simpler one.
#include <algorithm>

#include "graphopt/ir/onnx.h"
#include "graphopt/passes/surgery.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/flags/peer_flags.h"
#include "tools/cli/output/census.h"
#include "tools/cli/output/verification.h"

namespace graphopt::cli {
namespace {

absl::StatusOr<OptimizeOptions> Parse(const CommandLine& line, Workspace& workspace) {
  OptimizeOptions options;
  PeerFlags peer_flags(options, workspace);
  std::string output;
  ABSL_RETURN_IF_ERROR(line.Parse({
      {"Options",
       {
           ModelFlag(options.input),
           {"out", Destination{&output}, "", "The same as -o."},
           {"-o,--output", Destination{&options.output}, "OUT", "Where the result goes. Without it, only a report."},
           {"--verify", &options.verify, "", "Compares the outputs before and after; writes nothing if they differ."},
           workspace.OpsetFlag(),
           {"--float16", &options.float16, "", "Stores and computes in float16, but for statistics, masks and such."},
           {"--keep-float32", CommaSeparated{&options.narrowing.keep_float32}, "A,B",
            "With --float16, leaves these ops or nodes."},
           {"--float16-io", &options.narrowing.float16_io, "", "With --float16, converts inputs and outputs too."},
           {"--float32", &options.float32, "", "Makes float16 and bfloat16 float32, inputs and outputs too."},
           {"--external-data", &options.save.external_data, "", "Puts the weights in OUT.data, as past 2 GiB."},
           workspace.ReportFlag(),
           workspace.JsonFlag(),
       }},
      workspace.target_options.Flags(),
      workspace.interface.Flags(),
      workspace.PipelineFlags(),
      workspace.inputs.Flags(),
      workspace.DebugFlags(),
      peer_flags.Flags(),
  }));
  ABSL_RETURN_IF_ERROR(peer_flags.Apply());
  if (!output.empty() && !options.output.empty()) return WrongUsage("there are two output files; give one");
  if (!output.empty()) options.output = output;
  if (options.save.external_data && IsStandardOutput(options.output)) {
    return WrongUsage("--external-data needs a file as OUT, not ", Quoted(options.output));
  }
  if (!options.float16 && (options.narrowing.float16_io || !options.narrowing.keep_float32.empty())) {
    return WrongUsage("--keep-float32 and --float16-io need --float16");
  }
  return options;
}

absl::Status Transform(Model& model, const OptimizeOptions& options, Workspace& workspace) {
  if (options.float32) {
    ABSL_RETURN_IF_ERROR(ConvertToFloat32(model));
    ABSL_RETURN_IF_ERROR(workspace.Dump("float32", model));
  }
  ABSL_RETURN_IF_ERROR(workspace.Retarget(model));
  ABSL_RETURN_IF_ERROR(workspace.Optimize(model));
  if (options.float16) {
    ABSL_RETURN_IF_ERROR(ConvertToFloat16(model, options.narrowing));
    ABSL_RETURN_IF_ERROR(workspace.Conform(model));
    ABSL_RETURN_IF_ERROR(workspace.Dump("float16", model));
  }
  return workspace.Draw(*model.graph);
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
  ABSL_RETURN_IF_ERROR(WithContext(Quoted(options.input), Transform(*model, options, workspace)));
  const Census after(*model);

  Verification verification;
  if (options.verify) {
    absl::StatusOr<Verification> result =
        CompareModels(original, *model, workspace.inputs, workspace.limit_options.limits(),
                      options.narrowing.float16_io || options.float32);
    if (!result.ok()) return WithContext("cannot verify " + Quoted(options.input), result.status());
    verification = *std::move(result);
  }
  const bool writes = verification.mismatch.empty() && !options.output.empty();
  if (writes) {
    const Progress progress("Writing " + options.output);
    SaveOptions save = options.save;
    save.external_data |= options.most_inline_bytes && after.constant_bytes > *options.most_inline_bytes;
    ABSL_RETURN_IF_ERROR(SaveModel(*model, options.output, save));
  }

  Json::Object report = {{"before", before.ToJson()}, {"after", after.ToJson()}};
  workspace.AddObservations(report);
  if (options.verify) report.emplace_back("verification", ToJson(verification));
  if (writes) report.emplace_back("output", options.output);
  workspace.Report(report, [&] {
    SideBySide(before, after, "before", "after").Print();
    PrintRules(workspace.statistics());
    if (options.verify) PrintVerification(verification);
    if (writes) Print("\nWrote " + Printable(options.output));
  });
  if (verification.mismatch.empty()) return absl::OkStatus();
  return OutputsDiffer(
      Quoted(options.input), ": ", verification.mismatch, "; nothing was written; ",
      options.float16 ? "try --keep-float32, or without --float16" : "graph-opt bisect names the rewrite at fault");
}

}  // namespace graphopt::cli
