// The batches that a model is trained or calibrated on, from the user's folder.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tools/cli/data/inputs.h"

namespace graphopt::cli {

struct BatchOptions {
  // Holds a test_data_set_N folder for each batch. Or it is what FindArrayFiles takes, with the samples along axis 0.
  std::filesystem::path folder;
  // For arrays. By default the size that the model fixes.
  std::optional<int64_t> batch_size;
  // With one, each epoch takes the folders, or the samples, in another order.
  std::optional<int64_t> shuffle_seed;
  // The batch size if neither the user nor the model gives one.
  std::optional<int64_t> usual_batch_size;
  // Brings a tensor into the form that an input takes. By default that is only a change of its element type.
  std::function<absl::StatusOr<Tensor>(int input, const Tensor&)> fit;
};

// A step's batch follows from its number alone, so that number is all the state that resuming needs.
class Batches {
 public:
  // `model` must outlive this.
  static absl::StatusOr<Batches> Open(const Model& model, const BatchOptions& options);

  int64_t per_epoch() const { return per_epoch_; }
  // Says all that decides which samples a step gets, as in "1,500 samples in batches of 32, shuffled".
  std::string Describe() const;
  // Steps count from 0. An input that is left to its default is std::monostate.
  absl::StatusOr<Inputs> ForStep(int64_t step);
  // Where that batch comes from, for messages.
  std::string SourceOf(int64_t step);

 private:
  struct Array {
    int input;
    std::string source;
    Tensor tensor;
    // Whether batches are cut from its first axis. If not, every batch gets the whole tensor.
    bool has_samples;
  };

  Batches(const Model& model, BatchOptions options) : model_(&model), options_(std::move(options)) {}

  absl::StatusOr<Tensor> Fit(const Value& input, const Tensor& tensor) const;
  absl::Status ReadArrays();
  absl::Status CutIntoBatches();
  // Of the folders or the samples, in the epoch of `step`.
  const Sizes& Order(int64_t step);

  const Model* model_;
  BatchOptions options_;
  std::vector<std::filesystem::path> folders_;
  std::vector<Array> arrays_;
  // Folders or samples.
  int64_t num_items_ = 0;
  int64_t batch_size_ = 1;
  int64_t per_epoch_ = 0;
  Sizes order_;
  int64_t epoch_of_order_ = -1;
};

}  // namespace graphopt::cli
