// Runs a model while its tensors are watched, or replaced.
#pragma once

#include <memory>

#include "graphopt/passes/quantize.h"

namespace graphopt::quantize {

class Probe {
 public:
  // Given the number of a tensor in Anatomy::watched and its value, which it must copy to keep. It returns what the run
  // goes on with.
  using Visitor = std::function<absl::StatusOr<Tensor>(int, const Tensor&)>;

  static absl::StatusOr<Probe> Compile(const Model& model, const ModelCompiler& compile);

  absl::StatusOr<std::vector<Datum>> Run(const std::vector<Datum>& inputs, Visitor visitor) const;

 private:
  std::shared_ptr<Visitor> visitor_ = std::make_shared<Visitor>();
  ModelRunner run_;
};

// Sums up QuantizeReport::error over batches.
class ErrorMeter {
 public:
  explicit ErrorMeter(const Graph& graph);

  void Add(const std::vector<Datum>& actual, const std::vector<Datum>& expected);
  double error() const;
  // Only what Add reads of a run's outputs.
  std::vector<Datum> Counted(std::vector<Datum> outputs) const;

 private:
  struct Output {
    size_t index;
    double squared_error = 0;
    double square = 0;
  };

  std::vector<Output> outputs_;
};

}  // namespace graphopt::quantize
