// The flags that say what is trained and how, which the command and Python share.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graphopt/lowering/trainer.h"
#include "tools/cli/flags/optimizer_options.h"

namespace graphopt::cli {

struct RecipeOptions {
  std::string criterion;
  std::string prediction;
  std::optional<int64_t> class_axis;
  std::string loss;
  std::vector<std::string> trainable;
  std::optional<int64_t> seed;
  OptimizerOptions optimizer;
  std::optional<int64_t> warmup_steps;
  std::string schedule = "constant";
  std::string clip_norm;
  std::optional<int64_t> batches_per_step;

  std::vector<FlagGroup> Flags();
  // Fails with WrongUsage.
  absl::StatusOr<TrainOptions> ToTrainOptions() const;
  // For a run that ends after `last_step`.
  Schedule ScheduleUntil(int64_t last_step) const;
};

}  // namespace graphopt::cli
