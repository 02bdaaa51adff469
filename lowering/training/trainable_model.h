// A model in which all that training changes is an input with a default.
#pragma once

#include <string>
#include <vector>

#include "graphopt/lowering/trainer.h"

namespace graphopt {

struct TrainableModel {
  // The first outputs are those of the user's model.
  Model model;
  int num_own_outputs = 0;
  // The output that is the loss, or that a criterion judges.
  std::string target;
  // Names of inputs. The lifted ones were constants in the user's model.
  std::vector<std::string> parameters;
  std::vector<std::string> statistics;
  std::vector<std::string> lifted;

  TrainableModel Clone() const { return {model.Clone(), num_own_outputs, target, parameters, statistics, lifted}; }
  bool IsVariable(const std::string& input) const;
};

absl::StatusOr<TrainableModel> MakeTrainable(const Model& model, const TrainOptions& options);

// The user's model for inference, where `values` are the parameters and then the statistics.
absl::StatusOr<Model> InferenceModel(const TrainableModel& trainable, absl::Span<const Tensor> values);

}  // namespace graphopt
