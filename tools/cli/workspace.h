// What a command works with, assembled in one place from the flags that commands share: the ops, the pipeline and the
// observers.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graphopt/ir/op_registry.h"
#include "graphopt/passes/observers.h"
#include "tools/cli/arguments.h"
#include "tools/cli/json.h"

namespace graphopt::cli {

struct PipelineOptions {
  std::optional<int64_t> level;
  std::vector<std::string> passes;
  std::vector<std::string> skip;
  std::optional<int64_t> max_rewrites;
  std::optional<int64_t> max_growth;
};

struct DebugOptions {
  std::string dump_dir;
};

class Workspace {
 public:
  PipelineOptions pipeline_options;
  DebugOptions debug_options;
  bool json = false;

  // The flags that fill the options above.
  FlagGroup PipelineFlags();
  FlagGroup DebugFlags();
  Flag JsonFlag();

  // Call it once, between parsing the flags and everything below.
  absl::Status Assemble();

  const OpRegistry& ops() const { return OpRegistry::Builtin(); }
  // Every pass that a flag may name.
  const std::vector<Pass>& known_passes() const { return known_passes_; }
  const Pipeline& pipeline() const { return pipeline_; }
  // With the observers.
  const PassOptions& pass_options() const { return pass_options_; }
  const Statistics& statistics() const { return statistics_; }

  // The model lives as long as the process.
  absl::StatusOr<Model*> Load(const std::string& path);
  absl::Status Optimize(Model& model);

 private:
  absl::Status AssemblePipeline();
  absl::Status AssembleObservers();

  std::vector<Pass> known_passes_;
  Pipeline pipeline_;
  PassOptions pass_options_;
  Statistics statistics_;
  std::vector<std::unique_ptr<PassObserver>> observers_;
  std::deque<Model> models_;
};

}  // namespace graphopt::cli
