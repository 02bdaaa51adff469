// The flags that choose an optimizer.
#pragma once

#include <optional>
#include <string>

#include "graphopt/ir/operator.h"
#include "tools/cli/flags/arguments.h"

namespace graphopt::cli {

// As the user wrote them; empty for PyTorch's default.
struct OptimizerOptions {
  std::string name = "adam";
  std::string rate;
  std::string weight_decay;
  std::string momentum;
  std::string beta1;
  std::string beta2;
  std::string epsilon;

  FlagGroup Flags();
  // These fail with WrongUsage.
  absl::StatusOr<Operator> Optimizer() const;
  absl::StatusOr<std::optional<float>> LearningRate() const;
};

}  // namespace graphopt::cli
