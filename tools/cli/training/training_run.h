// The steps of `graph-opt train`, with their validation, their checkpoints and what is shown of them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/cli/data/batches.h"
#include "tools/cli/measuring/profile_summary.h"
#include "tools/cli/training/checkpoints.h"
#include "tools/cli/workspace.h"

namespace graphopt::cli {

struct RunOptions {
  std::string output;
  // Where the run ends.
  std::optional<int64_t> steps;
  std::optional<int64_t> epochs;
  int64_t batches_per_step = 1;
  bool profiles_ops = false;
  bool profiles_steps = false;
  CheckpointOptions checkpoints;
};

class TrainingRun {
 public:
  // All must outlive this. `ranks` is null for one process; of several, only the first prints and writes.
  TrainingRun(const RunOptions& options, Workspace& workspace, Trainer& trainer, Batches& batches, Batches* validation,
              Ranks* ranks);

  int64_t last_step() const { return last_step_; }
  // Says all that decides which samples a step gets.
  std::string DescribeData() const;

  // Resumes if the options say so.
  absl::Status Start();
  // Writes the model, or a checkpoint if a signal cuts it short. `schedule` is the trainer's.
  absl::Status Train(std::string_view optimizer, const Schedule& schedule);
  void Report(double compile_milliseconds) const;
  // If a signal has cut the run short, says how to go on and ends the program by that signal.
  void EndIfStopped() const;

 private:
  bool is_complete() const { return trainer_.num_steps() == last_step_; }
  bool is_first_rank() const { return !ranks_ || ranks_->rank() == 0; }

  absl::Status TrainAndWrite(const Schedule& schedule);
  absl::StatusOr<bool> IsAskedToStop() const;
  absl::Status Step(const Schedule& schedule);
  absl::Status Validate();
  absl::Status Rescued(const absl::Status& failure);
  void ShowProgress();
  void Say(std::string_view line) const;
  double MedianTime() const;

  const RunOptions& options_;
  Workspace& workspace_;
  Trainer& trainer_;
  Batches& batches_;
  Batches* validation_;
  Ranks* ranks_;
  Checkpoints checkpoints_;
  int64_t steps_per_epoch_;
  int64_t last_step_;
  report::Curves curves_;
  std::vector<double> times_;
  ProfileSummary profile_;
  size_t num_shown_ = 0;
  Clock::time_point last_line_;
};

}  // namespace graphopt::cli
