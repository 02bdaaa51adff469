// Trains a model that computes its own loss. Each step is one compiled run: the loss, its gradients and the update.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "graphopt/ir/ops/optimizers.h"
#include "graphopt/lowering/executable.h"

namespace graphopt {

struct TrainOptions {
  // ops::Sgd, ops::Momentum, ops::Adam or ops::AdamW.
  Operator optimizer = ops::Adam{};
  float learning_rate = 1e-3F;
  // These two are as for ChooseLoss and LiftTrainable: by default the only output, and all that it depends on.
  std::string loss;
  std::vector<std::string> trainable;
  // Dropout follows from this and the number of the step.
  int64_t seed = 0;
  // Says how the caller picks the batch of each step. A checkpoint that says otherwise is refused.
  std::string data;
};

// All that a run needs to go on exactly as it would have.
struct Checkpoint {
  int64_t num_steps = 0;
  float learning_rate = 0;
  // What a run that resumes from it must have in common with the one that took it.
  std::map<std::string, std::string> settings;
  // Floats: the weights, the optimizer's states and the running statistics.
  std::vector<std::pair<std::string, Tensor>> tensors;
};

// The file appears whole or not at all.
absl::Status SaveCheckpoint(const Checkpoint& checkpoint, const std::filesystem::path& path);
// Refuses a file that is damaged, or of a newer format.
absl::StatusOr<Checkpoint> LoadCheckpoint(const std::filesystem::path& path);

class Trainer {
 public:
  static absl::StatusOr<Trainer> Create(const Model& model, std::shared_ptr<const Backend> backend,
                                        const TrainOptions& options = {}, CompileOptions compile_options = {});
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  // Returns the loss before the update. `inputs` are as for Executable::Run, with std::monostate for any that is
  // trained. A loss that is not finite fails with kOutOfRange, and so does every later call until a Resume.
  absl::StatusOr<double> Step(absl::Span<const Datum> inputs, Profile* profile = nullptr);

  // The steps taken, with those before the checkpoint that it resumed from.
  int64_t num_steps() const;
  // The number of elements that are trained.
  int64_t num_parameters() const;
  // For the steps to come.
  void set_learning_rate(float rate);

  // These two fail with kOutOfRange if a tensor has stopped being finite.
  absl::StatusOr<Checkpoint> TakeCheckpoint() const;
  // The model with its present weights and statistics, BatchNormalization in inference mode, and no Dropout.
  absl::StatusOr<Model> TrainedModel() const;

  // Fails, and changes nothing, if the checkpoint is of another model or other options. It brings its learning rate.
  absl::Status Resume(const Checkpoint& checkpoint);

 private:
  struct State;
  explicit Trainer(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace graphopt
