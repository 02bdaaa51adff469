// Whether two models give the same outputs, in each of their branches and at the edges of their sizes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graphopt/ir/limits.h"
#include "passes/checking/baseline.h"
#include "passes/checking/inputs/samples.h"

namespace graphopt {

// A run in which the two models were compared.
struct Trial {
  Inputs inputs;
  Forcing forcing;
  // The types of the inputs, and what was steered or forced.
  std::string description;
};

struct Verification {
  struct Output {
    std::string name;
    double largest_error = 0;
    bool matches = true;
  };

  // If there is a mismatch, the last one shows it.
  std::vector<Trial> trials;
  std::vector<Output> outputs;
  // Empty if all outputs match.
  std::string mismatch;
  // What was not put to the test, each with the reason: bodies that never ran, and outputs that held no number.
  std::vector<std::string> gaps;
};

struct VerifyOptions {
  // The inputs to start from. Without them, inputs are made up as `sample` says.
  std::optional<Inputs> given;
  SampleOptions sample;
  ModelLimits limits;
  // Whether the changed model may have inputs and outputs of other float types.
  bool converts_interface = false;
};

// Fails if a model is over the limits, if the first runs on no inputs, or if it gives nothing but NaN on made-up ones.
absl::StatusOr<Verification> VerifyOutputs(const Model& original, const Model& changed,
                                           const VerifyOptions& options = {});

}  // namespace graphopt
