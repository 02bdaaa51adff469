// What a step minimizes: the trainable model with a loss, and the batches that it takes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graphopt/passes/runner.h"
#include "lowering/training/trainable_model.h"

namespace graphopt {

struct Objective {
  // Its own outputs are the loss, and the hits if the judge counts them. The watched values follow.
  TrainableModel trainable;
  std::optional<Judge> judge;
  // It has just the inputs of a batch, and their defaults.
  Model interface;
  // Those of them that have a sample along their first axis.
  std::vector<int> sampled;
  // The size of that axis in the user's model, if it is fixed there.
  std::optional<int64_t> own_batch_size;

  // `tensor` as that input of a batch takes it.
  absl::StatusOr<Tensor> Fit(int input, const Tensor& tensor) const;
  absl::StatusOr<std::vector<Datum>> Fit(absl::Span<const Datum> batch) const;

  // These take a batch that fits. The first is 1 if no input has samples, and fails if two disagree.
  absl::StatusOr<int64_t> CountSamples(absl::Span<const Datum> batch) const;
  // What its loss is taken to be the mean of: its labels, or else its samples.
  int64_t Weight(absl::Span<const Datum> batch) const;
};

// With a criterion, a fixed batch size becomes free if it can. `compile` is for checking that.
absl::StatusOr<Objective> MakeObjective(const TrainableModel& trainable, const TrainOptions& options,
                                        const ModelCompiler& compile);

// Lets the inputs at these positions of `interface` take any number of samples in `model`.
absl::Status FreeBatchSize(Model& model, const Model& interface, const std::vector<int>& sampled,
                           const ModelCompiler& compile);

}  // namespace graphopt
