// The ops, passes and backends that a front end offers, put together from names and paths as users give them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graphopt/backends/onednn.h"
#include "graphopt/lowering/plugin.h"

namespace graphopt {

struct PipelineOptions {
  // 0 makes no optional rewrite.
  std::optional<int64_t> level;
  // Names of passes and rules: to run once each in place of the default pipeline, and to leave out.
  std::vector<std::string> passes;
  std::vector<std::string> skip;
  std::optional<int64_t> max_rewrites;
  std::optional<int64_t> max_growth;
};

struct ExtensionOptions {
  std::vector<std::string> rule_files;
  std::vector<std::string> plugins;
  // What a program adds directly, given the ops that the plug-ins have brought. May be empty.
  std::function<absl::Status(Extensions&)> extend;
};

struct BackendEntry {
  std::string name;
  std::string description;
  // 0 threads leaves the number to the backend.
  std::function<std::shared_ptr<const Backend>(int threads)> make;
};

// What the backends that come with this library are told.
struct BuiltinBackendOptions {
  std::string opencl_device;
  Precision precision = Precision::kFloat32;
};

class Toolchain {
 public:
  // What comes with this library, and what the files add.
  static absl::StatusOr<Toolchain> Load(const ExtensionOptions& options, const BuiltinBackendOptions& builtin = {});

  // Fails if a name is unknown.
  absl::Status ChoosePipeline(const PipelineOptions& options);
  const Pipeline& pipeline() const { return pipeline_; }
  const PassOptions& pass_options() const { return pass_options_; }

  const OpRegistry& ops() const { return extensions_.ops; }
  const std::vector<BackendEntry>& backends() const { return backends_; }
  // The first for an empty name.
  absl::StatusOr<const BackendEntry*> FindBackend(std::string_view name) const;

  // Every pass that has a name, those of training and lowering included.
  std::vector<Pass> KnownPasses() const;
  bool HasPass(const std::string& name) const;
  bool HasRule(const std::string& name) const;

 private:
  Extensions extensions_;
  std::vector<BackendEntry> backends_;
  Pipeline whole_pipeline_;
  Pipeline pipeline_;
  PassOptions pass_options_;
};

}  // namespace graphopt
