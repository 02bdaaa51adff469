// Gives a model that only predicts a loss to be trained on.
#pragma once

#include <optional>
#include <string>

#include "graphopt/ir/model.h"

namespace graphopt {

// The losses are PyTorch's, as means.
struct Criterion {
  enum class Kind : uint8_t {
    // The prediction has a score for each class, and a label is the number of a class, or kIgnoredLabel. If the model
    // ends in a Softmax, the scores are what that is given.
    kCrossEntropy,
    // The labels have the prediction's shape.
    kMse,
    // The same, with labels from 0 to 1. The prediction is logits, or else comes from a Sigmoid.
    kBce,
  };
  static constexpr int64_t kIgnoredLabel = -100;

  Kind kind = Kind::kCrossEntropy;
  // The output that is judged. The default is the first.
  std::string prediction;
  // For kCrossEntropy. The default is that of a last Softmax; else 1 for images, and the last for other tensors.
  std::optional<int64_t> class_axis;
};

// What a model has got from AddCriterion.
struct Judge {
  // The names of the last input, and of the outputs: the loss, and but for kMse the number of labels that are met.
  static constexpr std::string_view kLabels = "labels", kLoss = "graphopt.loss", kHits = "graphopt.hits";

  Criterion::Kind kind;
  Type labels;
  // For kCrossEntropy.
  int64_t class_axis = 0;
  Dim classes;

  // `given` in the type and the rank of `labels`. It may have other axes of size 1, and classes may be one-hot. Fails
  // if a label is out of range.
  absl::StatusOr<Tensor> FitLabels(Tensor given) const;
  // How many of these, which fit, the loss is the mean of.
  int64_t CountLabels(const Tensor& fitting) const;
};

// The name of the output that `criterion` judges.
absl::StatusOr<std::string> PredictionOf(const Model& model, const Criterion& criterion);

// Appends the input and the outputs. A failure leaves the model as it was.
absl::StatusOr<Judge> AddCriterion(Model& model, const Criterion& criterion);

}  // namespace graphopt
