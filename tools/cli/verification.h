// Whether two models give the same outputs, for --verify and diff.
#pragma once

#include <string>
#include <vector>

#include "passes/baseline.h"
#include "tools/cli/inputs.h"
#include "tools/cli/json.h"

namespace graphopt::cli {

struct Verification {
  struct Output {
    std::string name;
    double largest_error = 0;
    bool matches = true;
  };

  // The types of the inputs of each run.
  std::vector<std::string> runs;
  std::vector<Output> outputs;
  // The first one; empty if all outputs match.
  std::string mismatch;

  void Print() const;
  Json ToJson() const;
};

// Runs `model` on each set of inputs that it accepts. Fails if it accepts none.
absl::StatusOr<std::vector<Baseline>> RecordBaselines(const Model& model, const InputOptions& options,
                                                      const ModelLimits& limits);

absl::StatusOr<Verification> CompareModels(const Model& original, const Model& changed, const InputOptions& options,
                                           const ModelLimits& limits);

}  // namespace graphopt::cli
