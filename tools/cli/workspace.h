// What a command works with, assembled in one place from the flags that commands share: the ops, the pipeline, the
// backends and the observers.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graphopt/lowering/executable.h"
#include "graphopt/lowering/plugin.h"
#include "graphopt/passes/observers.h"
#include "tools/cli/flags/arguments.h"
#include "tools/cli/flags/interface_options.h"
#include "tools/cli/flags/limit_options.h"
#include "tools/cli/output/json.h"
#include "tools/report/recorder.h"

namespace graphopt::cli {

struct PipelineOptions {
  std::optional<int64_t> level;
  std::vector<std::string> passes;
  std::vector<std::string> skip;
  std::optional<int64_t> max_rewrites;
  std::optional<int64_t> max_growth;
  std::optional<int64_t> target_opset;
};

struct ExtensionOptions {
  std::vector<std::string> rule_files;
  std::vector<std::string> plugins;
};

struct BackendOptions {
  // Empty for the default.
  std::string name;
  std::optional<int64_t> threads;
  std::string device;
  bool no_fallback = false;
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
};

struct BackendEntry {
  std::string name;
  std::string description;
  // 0 threads leaves the number to the backend.
  std::function<std::shared_ptr<const Backend>(int threads)> make;
};

class Workspace {
 public:
  InterfaceOptions interface;
  PipelineOptions pipeline_options;
  ExtensionOptions extension_options;
  BackendOptions backend_options;
  LimitOptions limit_options;
  DebugOptions debug_options;
  bool json = false;

  // The flags that fill the options above.
  FlagGroup PipelineFlags();
  FlagGroup BackendFlags();
  FlagGroup DebugFlags();
  Flag RulesFlag();
  Flag PluginFlag();
  Flag OpsetFlag();
  Flag DotFlag();
  Flag ReportFlag();
  Flag JsonFlag();

  // Call it once, between parsing the flags and everything below.
  absl::Status Assemble();

  const OpRegistry& ops() const { return extensions_.ops; }
  // The first is the default.
  const std::vector<BackendEntry>& backends() const { return backends_; }
  const BackendEntry& backend() const { return *backend_; }
  // Every pass that a flag may name, those of lowering included.
  std::vector<Pass> KnownPasses() const;
  const Pipeline& pipeline() const { return pipeline_; }
  // With the observers.
  const PassOptions& pass_options() const { return pass_options_; }
  const Statistics& statistics() const { return statistics_; }

  // The model in a file, with the interface that the flags ask for.
  absl::StatusOr<Model> Read(const std::string& path);
  // The same, kept for as long as the process lives, which spares freeing it.
  absl::StatusOr<Model*> Load(const std::string& path);

  absl::Status Retarget(Model& model);
  absl::Status Optimize(Model& model);
  std::shared_ptr<const Backend> MakeBackend() const;
  // The observers see the compilation only if `is_observed`.
  CompileOptions MakeCompileOptions(bool is_observed = true);
  // With those two. Plans for the shapes of `inputs` too.
  absl::StatusOr<Executable> Compile(const Model& model, absl::Span<const Datum> inputs, bool is_observed = true);

  // These do nothing without their flag. Dump is for a step that is no pass.
  absl::Status Dump(std::string_view name, const Model& model);
  absl::Status Draw(const Graph& graph) const;

  // What the observers have gathered.
  void AddObservations(Json::Object& report) const;
  void PrintObservations() const;

  // Null without --report.
  report::Recording* recording() { return recorder_ ? &recorder_->recording() : nullptr; }
  // `outcome` is that of the command: the page also shows how far a failed one came.
  absl::Status WriteReport(const absl::Status& outcome);

 private:
  absl::Status AssembleExtensions();
  absl::Status AssembleBackends();
  absl::Status AssemblePipeline();
  absl::Status AssembleObservers();

  Extensions extensions_;
  std::vector<BackendEntry> backends_;
  const BackendEntry* backend_ = nullptr;
  // Those that keep a model portable, whether or not the pipeline has them.
  std::vector<Pass> portable_passes_;
  Pipeline pipeline_;
  PassOptions pass_options_;
  Statistics statistics_;
  std::optional<Explanations> explanations_;
  std::optional<Dumper> dumper_;
  std::optional<report::Recorder> recorder_;
  std::vector<std::unique_ptr<PassObserver>> other_observers_;
  std::deque<Model> models_;
};

}  // namespace graphopt::cli
