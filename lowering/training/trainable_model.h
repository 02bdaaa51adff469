// A model in which all that training changes is an input with a default, and the two models that are made from it.
#pragma once

#include <string>
#include <vector>

#include "graphopt/lowering/trainer.h"

namespace graphopt {

struct TrainableModel {
  // The first inputs and outputs are those of the user's model.
  Model model;
  int num_own_inputs = 0;
  int num_own_outputs = 0;
  std::string loss;
  // Names of inputs.
  std::vector<std::string> parameters;
  std::vector<std::string> statistics;

  bool IsVariable(const std::string& input) const;
};

absl::StatusOr<TrainableModel> MakeTrainable(const Model& model, const TrainOptions& options);

// The user's model for inference, where `values` are the parameters and then the statistics.
absl::StatusOr<Model> InferenceModel(const TrainableModel& trainable, absl::Span<const Tensor> values);

// Replaces each Dropout in training mode with an ops::KeyedDropout whose key is the graph's last input.
Pass KeyDropoutPass();

// One step. Its inputs are the user's own that are no variables; the learning rate and the step, as float32, and the
// key of Dropout; and the variables: the parameters, the statistics, then the optimizer's states in the order of its
// operands. Its outputs are the loss and the variables. The rewrites that it makes are taken off the limit in
// `compile`.
absl::StatusOr<Model> StepModel(const TrainableModel& trainable, const Operator& optimizer, CompileOptions& compile);

}  // namespace graphopt
