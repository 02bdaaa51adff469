// The graphs that a step of training runs.
#pragma once

#include <optional>

#include "lowering/training/objective.h"

namespace graphopt {

// The scalars that follow a batch's inputs. The key and the first sample are int64, and the others float32.
struct StepScalars {
  float rate;
  int64_t step;
  // Of Dropout.
  int64_t key;
  // With accumulation: the gradients of this batch count `weight` times, and those before it unless it is the first.
  double weight = 1;
  bool is_first = true;
  // With ranks; see kFirstSample.
  int64_t first_sample = 0;
  bool has_samples = true;

  void AppendTo(std::vector<Datum>& inputs) const;
};

// The inputs of each are those of a batch that are no variables, the StepScalars, and the variables: the parameters,
// the statistics, the optimizer's states in the order of its operands, and with accumulation the sums of the gradients.
// The outputs are the loss, the watched values and the variables.
struct StepModels {
  Model update;
  // For all batches of a step but the last. It changes only the statistics and the sums.
  std::optional<Model> accumulate;
  int num_variables = 0;
};

// The rewrites that it makes are taken off the limit in `compile`.
absl::StatusOr<StepModels> MakeStepModels(const Objective& objective, const TrainOptions& options,
                                          CompileOptions& compile);

// Those that only training runs, for lists and for checking names.
std::vector<Pass> TrainingPasses();

}  // namespace graphopt
