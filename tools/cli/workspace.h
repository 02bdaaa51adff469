// What a command works with: the flags that commands share, and the toolchain and the observers that they ask for.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/toolchain.h"
#include "graphopt/ir/ranks.h"
#include "graphopt/lowering/executable.h"
#include "graphopt/passes/observers.h"
#include "tools/cli/data/inputs.h"
#include "tools/cli/flags/arguments.h"
#include "tools/cli/flags/interface_options.h"
#include "tools/cli/flags/limit_options.h"
#include "tools/cli/flags/target_options.h"
#include "tools/cli/output/json.h"
#include "tools/report/recorder.h"

namespace graphopt::cli {

struct BackendOptions {
  // Empty for the default.
  std::string name;
  std::optional<int64_t> threads;
  std::string device;
  bool no_fallback = false;
  // Empty for float32.
  std::string precision;
  // As CompileOptions::warms_up; no flag sets it.
  bool warms_up = false;
};

struct DebugOptions {
  std::string dump_dir;
  std::vector<std::string> print_after;
  bool print_changed = false;
  bool time_passes = false;
  std::vector<std::string> explain;
  std::string dot_file;
  std::string report_file;
  // Whether to gather what the report shows, even with no file for it; no flag sets it.
  bool records = false;
};

class Workspace {
 public:
  using Source = std::function<absl::StatusOr<Model>(const OpRegistry&, const ModelLimits&)>;

  // Models that are in no file, by the word that stands for each in place of a path.
  std::map<std::string, Source> sources;
  InterfaceOptions interface;
  InputOptions inputs;
  PipelineOptions pipeline_options;
  std::optional<int64_t> target_opset;
  TargetOptions target_options;
  ExtensionOptions extension_options;
  BackendOptions backend_options;
  LimitOptions limit_options;
  DebugOptions debug_options;
  bool json = false;
  // Those that `train` has joined. After a failure, destroying them would wait for sums that never end.
  std::shared_ptr<Ranks> ranks;

  // The flags that fill the options above.
  FlagGroup PipelineFlags();
  FlagGroup BackendFlags();
  FlagGroup DebugFlags();
  Flag DeviceFlag();
  Flag ThreadsFlag();
  Flag PrecisionFlag();
  Flag RulesFlag();
  Flag PluginFlag();
  Flag OpsetFlag();
  Flag DotFlag();
  Flag ReportFlag();
  Flag JsonFlag();

  // Call it once, between parsing the flags and everything below.
  absl::Status Assemble();

  const Toolchain& toolchain() const { return toolchain_; }
  const BackendEntry& backend() const { return *backend_; }
  const Pipeline& pipeline() const { return toolchain_.pipeline(); }
  // With the observers.
  const PassOptions& pass_options() const { return pass_options_; }
  const Statistics& statistics() const { return statistics_; }

  // The model in a file, with the interface that the flags ask for.
  absl::StatusOr<Model> Read(const std::string& path);
  // The same, kept for as long as this lives, which spares the program freeing it.
  absl::StatusOr<Model*> Load(const std::string& path);
  // As the command has left them.
  std::deque<Model>& loaded() { return models_; }

  absl::Status Retarget(Model& model);
  absl::Status Optimize(Model& model);
  // For a change after Optimize.
  absl::Status Conform(Model& model) const;
  std::shared_ptr<const Backend> MakeBackend() const;
  // For a library function that runs models on the side.
  ModelCompiler MakeCompiler() const;
  // The observers see the compilation only if `is_observed`.
  CompileOptions MakeCompileOptions(bool is_observed = true);
  // For MakeBackend(), with MakeCompileOptions().
  absl::StatusOr<Executable> Compile(const Model& model, bool is_observed = true);

  // These do nothing without their flag. Dump is for a step that is no pass.
  absl::Status Dump(std::string_view name, const Model& model);
  absl::Status Draw(const Graph& graph) const;

  // Shows what a command has to say in the end: as `report` with --json, and else as `print` does.
  void Report(const Json& report, absl::FunctionRef<void()> print) const;
  // What the observers have gathered.
  void AddObservations(Json::Object& report) const;
  void PrintObservations() const;

  // Null unless it records.
  report::Recording* recording() { return recorder_ ? &recorder_->recording() : nullptr; }
  // `outcome` is that of the command: the page also shows how far a failed one came.
  absl::Status WriteReport(const absl::Status& outcome);

 private:
  absl::StatusOr<Precision> ChoosePrecision() const;
  absl::Status AssembleObservers();

  Toolchain toolchain_;
  const BackendEntry* backend_ = nullptr;
  PassOptions pass_options_;
  bool has_target_ = false;
  Statistics statistics_;
  std::optional<Explanations> explanations_;
  std::optional<Dumper> dumper_;
  std::optional<report::Recorder> recorder_;
  std::vector<std::unique_ptr<PassObserver>> other_observers_;
  std::deque<Model> models_;
};

}  // namespace graphopt::cli
