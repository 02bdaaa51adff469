#include "tools/cli/workspace.h"

#include "graphopt/ir/onnx.h"
#include "graphopt/passes/pipelines.h"
#include "tools/cli/exit_status.h"
#include "tools/cli/terminal.h"

namespace graphopt::cli {
namespace {

absl::StatusOr<Pipeline> Select(std::string_view flag, const std::vector<Pass>& known,
                                const std::vector<std::string>& names) {
  absl::StatusOr<Pipeline> pipeline = SelectPasses(known, names);
  if (pipeline.ok()) return pipeline;
  return WrongUsage(flag, ": ", pipeline.status().message(), "; see graph-opt list passes, and list rules");
}

}  // namespace

FlagGroup Workspace::PipelineFlags() {
  PipelineOptions& options = pipeline_options;
  return {"Rewrites",
          {
              {"-O", &options.level, "0|1", "-O0 makes no optional rewrite. The default is -O1.", 0, 1},
              {"--passes", CommaSeparated{&options.passes}, "A,B", "Runs these passes or rules, once each, in order."},
              {"--skip", CommaSeparated{&options.skip}, "A,B", "Leaves out these passes or rules."},
              {"--max-rewrites", &options.max_rewrites, "N", "Stops after N rewrites."},
              {"--max-growth", &options.max_growth, "BYTES", "What folding may add to the constants, all together."},
          }};
}

FlagGroup Workspace::DebugFlags() {
  DebugOptions& options = debug_options;
  return {
      "Debugging",
      {
          {"--dump-dir", &options.dump_dir, "DIR", "Writes NNN-<pass>.onnxtxt for each pass that changed the graph."},
      }};
}

Flag Workspace::JsonFlag() { return {"--json", &json, "", "Prints one JSON object, and nothing else."}; }

absl::Status Workspace::Assemble() {
  ABSL_RETURN_IF_ERROR(AssemblePipeline());
  return AssembleObservers();
}

absl::Status Workspace::AssemblePipeline() {
  const PipelineOptions& options = pipeline_options;
  pipeline_ = DefaultPipeline();
  known_passes_ = PassesOf(pipeline_);
  if (options.level == 0) pipeline_.clear();
  if (!options.passes.empty()) {
    ABSL_ASSIGN_OR_RETURN(pipeline_, Select("--passes", known_passes_, options.passes));
  }
  ABSL_RETURN_IF_ERROR(Select("--skip", known_passes_, options.skip).status());
  pass_options_.skip.insert(options.skip.begin(), options.skip.end());
  pass_options_.max_rewrites = options.max_rewrites.value_or(pass_options_.max_rewrites);
  pass_options_.max_growth = options.max_growth;
  return absl::OkStatus();
}

absl::Status Workspace::AssembleObservers() {
  const DebugOptions& options = debug_options;
  if (!options.dump_dir.empty()) observers_.push_back(DumpTo(options.dump_dir));
  pass_options_.observers = {&statistics_};
  for (const auto& observer : observers_) pass_options_.observers.push_back(observer.get());
  return absl::OkStatus();
}

absl::StatusOr<Model*> Workspace::Load(const std::string& path) {
  const Progress progress("Reading " + path);
  ABSL_ASSIGN_OR_RETURN(Model model, LoadModel(path, ops()));
  return &models_.emplace_back(std::move(model));
}

absl::Status Workspace::Optimize(Model& model) {
  const Progress progress("Optimizing");
  return PassManager(model, pass_options_).Run(pipeline_);
}

}  // namespace graphopt::cli
