// Compares the outputs of two models on the inputs that the flags ask for, and shows the result.
#pragma once

#include "passes/checking/verification.h"
#include "tools/cli/data/inputs.h"
#include "tools/cli/output/json.h"

namespace graphopt::cli {

absl::StatusOr<Verification> CompareModels(const Model& original, const Model& changed, const InputOptions& inputs,
                                           const ModelLimits& limits, bool converts_interface = false);

// Only the first entries of each list; the JSON has them all.
void PrintVerification(const Verification& verification);
Json ToJson(const Verification& verification);

}  // namespace graphopt::cli
