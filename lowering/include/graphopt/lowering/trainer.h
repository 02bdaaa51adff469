// Trains a model. Each step is one compiled run: the loss, its gradients and the update.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graphopt/ir/ops/optimizers.h"
#include "graphopt/ir/ranks.h"
#include "graphopt/lowering/executable.h"
#include "graphopt/passes/criterion.h"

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
  // For a model with no loss. A batch then has one more input, the labels, and may have any size if the model can be
  // made to take it.
  std::optional<Criterion> criterion;
  // The most that the norm of all gradients together may be.
  std::optional<float> clip_norm;
  // Whether a step may have several batches, which takes the memory of one more copy of the weights.
  bool accumulates = false;
  // Names of values that each step hands out.
  std::vector<std::string> watched;
  // Each of them makes the same calls, with the whole batch, and computes a part of it. Null for one process.
  std::shared_ptr<Ranks> ranks;
};

// The share of the learning rate that each step takes.
struct Schedule {
  // Step t of these takes t / warmup_steps.
  int64_t warmup_steps = 0;
  // With one, the share then falls along half a cosine, and would be 0 in the step after this.
  std::optional<int64_t> last_step;

  // Steps count from 1.
  double ShareAt(int64_t step) const;
};

// How a model does on some batches.
struct Score {
  // The labels, or without a criterion the samples.
  double count = 0;
  // Sums over those. Only cross-entropy and bce have hits.
  double losses = 0;
  std::optional<double> hits;

  Score& operator+=(const Score& other);
  double loss() const { return losses / count; }
  std::optional<double> accuracy() const { return hits ? std::optional(*hits / count) : std::nullopt; }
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

  // A model with just the inputs of a batch, and their defaults.
  const Model& interface() const;
  // The batch size of the model that was given, if it fixes one.
  std::optional<int64_t> own_batch_size() const;
  // `tensor` as a step takes it for that input: in its element type, if no value changes beyond rounding, and labels
  // as Judge::FitLabels has them. Steps do this themselves.
  absl::StatusOr<Tensor> Fit(int input, const Tensor& tensor) const;

  // Returns the loss before the update. `inputs` are as for Executable::Run, with std::monostate for any that is
  // trained. A loss that is not finite fails with kOutOfRange, and so does every later call until a Resume.
  absl::StatusOr<double> Step(absl::Span<const Datum> inputs, Profile* profile = nullptr);
  // One update by the mean loss of several batches, each weighted by its labels, or else by its samples.
  absl::StatusOr<double> StepOver(absl::Span<const std::vector<Datum>> batches, Profile* profile = nullptr);
  // Of the last batch, or of this rank's part of it. The next step overwrites them.
  absl::Span<const Datum> watched() const;

  // Of the model that TrainedModel would give. This rank does it alone.
  absl::StatusOr<Score> Evaluate(absl::Span<const Datum> inputs);

  // The steps taken, with those before the checkpoint that it resumed from.
  int64_t num_steps() const;
  // The number of elements that are trained.
  int64_t num_parameters() const;
  // For the steps to come, of which the schedule takes a share.
  float learning_rate() const;
  void set_learning_rate(float rate);
  void set_schedule(const Schedule& schedule);
  // Says how the caller picks the batch of each step. A checkpoint that says otherwise is refused.
  void DescribeData(std::string description);

  // These two fail with kOutOfRange if a tensor has stopped being finite.
  absl::StatusOr<Checkpoint> TakeCheckpoint() const;
  // The model with its present weights and statistics, BatchNormalization in inference mode, and no Dropout.
  absl::StatusOr<Model> TrainedModel() const;

  // Fails, and changes nothing, if the checkpoint is of another model or other options. It brings its learning rate.
  absl::Status Resume(const Checkpoint& checkpoint);
  // Gives all ranks the state of rank 0, so that only that one need Resume. Fails if they differ in model or options.
  absl::Status FollowFirstRank();

 private:
  struct State;
  explicit Trainer(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace graphopt
