// The flags that change a model's inputs and outputs as it is loaded.
#pragma once

#include <string>
#include <vector>

#include "graphopt/ir/model.h"
#include "graphopt/passes/runner.h"
#include "tools/cli/flags/arguments.h"

namespace graphopt::cli {

struct InterfaceOptions {
  std::vector<std::string> shapes;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> dropped_outputs;
  bool freeze_defaults = false;
  bool trust_dim_names = false;

  FlagGroup Flags();
  // Returns whether there was anything to do.
  absl::StatusOr<bool> ApplyTo(Model& model, const ModelCompiler& compile) const;
};

}  // namespace graphopt::cli
