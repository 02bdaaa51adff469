#include "tools/cli/flags/recipe_options.h"

#include <cmath>
#include <map>

#include "absl/strings/numbers.h"
#include "tools/cli/exit_status.h"

namespace graphopt::cli {
namespace {

absl::StatusOr<std::optional<Criterion>> CriterionOf(const RecipeOptions& options) {
  static const std::map<std::string_view, Criterion::Kind> kKinds = {{"cross-entropy", Criterion::Kind::kCrossEntropy},
                                                                     {"mse", Criterion::Kind::kMse},
                                                                     {"bce", Criterion::Kind::kBce}};
  if (options.class_axis && options.criterion != "cross-entropy")
    return WrongUsage("--class-axis needs --criterion cross-entropy");
  if (options.criterion.empty()) {
    if (!options.prediction.empty()) return WrongUsage("--prediction needs --criterion");
    return std::nullopt;
  }
  if (!kKinds.contains(options.criterion))
    return WrongUsage("there is no criterion ", Quoted(options.criterion), "; choose cross-entropy, mse or bce");
  if (!options.loss.empty())
    return WrongUsage("--criterion makes the loss; name the output that it judges with --prediction, not --loss");
  return Criterion{kKinds.at(options.criterion), options.prediction, options.class_axis};
}

}  // namespace

std::vector<FlagGroup> RecipeOptions::Flags() {
  constexpr int64_t kMost = 1'000'000'000;
  FlagGroup updates = optimizer.Flags();
  updates.flags.insert(
      updates.flags.end(),
      {
          {"--warmup", &warmup_steps, "N", "Raises the learning rate evenly over the first N steps.", 0, kMost},
          {"--schedule", &schedule, "NAME", "After that: constant (the default), or cosine, which falls to 0."},
          {"--clip-norm", &clip_norm, "X", "Scales the gradients down to this norm, if theirs is larger."},
          {"--accumulate", &batches_per_step, "N", "Takes N batches for each step.", 1, kMost},
      });
  return {{"Loss",
           {
               {"--criterion", &criterion, "NAME",
                "For a model with no loss: cross-entropy, mse or bce, against the labels."},
               {"--prediction", &prediction, "NAME", "The output that the criterion judges. The default is the first."},
               {"--class-axis", &class_axis, "N", "The default is 1 for images, and else the last.", -64, 64},
               {"--loss", &loss, "NAME", "For a model that has one. The default is the only output."},
               {"--wrt", CommaSeparated{&trainable}, "A,B",
                "Trains only these initializers, or those that match, as 'fc.*' does."},
               {"--seed", &seed, "N", "For Dropout and --shuffle. The default is 0."},
           }},
          updates};
}

absl::StatusOr<TrainOptions> RecipeOptions::ToTrainOptions() const {
  TrainOptions options{
      .loss = loss, .trainable = trainable, .seed = seed.value_or(0), .accumulates = batches_per_step > 1};
  ABSL_ASSIGN_OR_RETURN(options.optimizer, optimizer.Optimizer());
  ABSL_ASSIGN_OR_RETURN(const std::optional<float> rate, optimizer.LearningRate());
  options.learning_rate = rate.value_or(options.learning_rate);
  ABSL_ASSIGN_OR_RETURN(options.criterion, CriterionOf(*this));
  if (schedule != "constant" && schedule != "cosine")
    return WrongUsage("there is no schedule ", Quoted(schedule), "; choose constant or cosine");
  if (clip_norm.empty()) return options;
  float& most = options.clip_norm.emplace();
  if (absl::SimpleAtof(clip_norm, &most) && most > 0 && std::isfinite(most)) return options;
  return WrongUsage("--clip-norm: ", Quoted(clip_norm), " is not a number above 0");
}

Schedule RecipeOptions::ScheduleUntil(int64_t last_step) const {
  return {warmup_steps.value_or(0), schedule == "cosine" ? std::optional(last_step) : std::nullopt};
}

}  // namespace graphopt::cli
