// The forward and the backward pass of a step.
#pragma once

#include "lowering/training/objective.h"

namespace graphopt {

inline constexpr std::string_view kDropoutKey = "graphopt.key";

// Its inputs are the objective's, the key, and with ranks the two that MarkSamples adds. Its outputs are the loss, the
// watched values, the next statistics, and the gradients or this rank's shares of them. The rewrites that it makes are
// taken off the limit in `compile`.
absl::StatusOr<Model> GradientModel(const Objective& objective, const TrainOptions& options, CompileOptions& compile);

// Replaces each Dropout in training mode with an ops::KeyedDropout.
Pass KeyDropoutPass();

}  // namespace graphopt
