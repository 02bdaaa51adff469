#include "tools/cli/training/training_run.h"

#include <algorithm>
#include <atomic>
#include <csignal>

#include "absl/strings/str_format.h"
#include "graphopt/ir/onnx.h"
#include "tools/cli/output/terminal.h"

namespace graphopt::cli {
namespace {

constexpr auto kTimeBetweenLines = std::chrono::seconds(1);

// The signal that has asked the run to stop, or 0.
std::atomic<int> stop_signal = 0;

// mpirun hands SIGUSR1 on and waits, where it gives the ranks a second after either of the others.
void CatchStopSignals() {
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) std::signal(signal, [](int caught) { stop_signal = caught; });
}

absl::Status SumOverRanks(Ranks* ranks, absl::Span<double> numbers) {
  return ranks ? ranks->Sum({{DType::kFloat64, numbers.data(), std::ssize(numbers)}}) : absl::OkStatus();
}

}  // namespace

TrainingRun::TrainingRun(const RunOptions& options, Workspace& workspace, Trainer& trainer, Batches& batches,
                         Batches* validation, Ranks* ranks)
    : options_(options),
      workspace_(workspace),
      trainer_(trainer),
      batches_(batches),
      validation_(validation),
      ranks_(ranks),
      checkpoints_(options.checkpoints, options.output, is_first_rank()),
      steps_per_epoch_((batches.per_epoch() + options.batches_per_step - 1) / options.batches_per_step),
      last_step_(options.steps.value_or(options.epochs.value_or(1) * steps_per_epoch_)) {}

std::string TrainingRun::DescribeData() const {
  return absl::StrCat(batches_.Describe(), options_.batches_per_step > 1
                                               ? absl::StrCat(", ", options_.batches_per_step, " batches a step")
                                               : "");
}

absl::Status TrainingRun::Start() {
  ABSL_RETURN_IF_ERROR(checkpoints_.Start(trainer_));
  if (trainer_.num_steps() <= last_step_) return trainer_.FollowFirstRank();
  return Invalid(Quoted(options_.checkpoints.resumed), " is at step ", trainer_.num_steps(),
                 ", past the end of this run at step ", last_step_, "; raise --steps or --epochs");
}

absl::Status TrainingRun::Train(std::string_view optimizer, const Schedule& schedule) {
  Say(absl::StrCat("Training ", FormatCount(trainer_.num_parameters()), " parameters on ",
                   ranks_ ? absl::StrCat(ranks_->size(), " ranks of ") : "", workspace_.backend().name, " with ",
                   optimizer, " and ", DescribeData()));
  absl::Status status = TrainAndWrite(schedule);
  if (workspace_.recording()) workspace_.recording()->curves = curves_;
  if (status.ok() || !is_first_rank()) return status;
  const std::string_view advice = absl::IsOutOfRange(status) ? "; lower --lr, or check the data" : "";
  return {status.code(), absl::StrCat(status.message(), advice, "; ", checkpoints_.DescribeLastGood())};
}

absl::Status TrainingRun::TrainAndWrite(const Schedule& schedule) {
  std::optional<Progress> progress;
  if (is_first_rank()) progress.emplace("Training");
  CatchStopSignals();
  while (!is_complete()) {
    ABSL_ASSIGN_OR_RETURN(const bool stops, IsAskedToStop());
    if (stops) return checkpoints_.Save(trainer_);
    ABSL_RETURN_IF_ERROR(Step(schedule));
    if (!validation_ || (trainer_.num_steps() % steps_per_epoch_ != 0 && !is_complete())) continue;
    if (const absl::Status status = Validate(); !status.ok()) return Rescued(status);
  }
  // A run of no steps only judges the model.
  if (validation_ && times_.empty()) ABSL_RETURN_IF_ERROR(Validate());
  if (!is_first_rank()) return absl::OkStatus();
  const absl::StatusOr<Model> trained = trainer_.TrainedModel();
  const absl::Status status = trained.ok() ? SaveModel(*trained, options_.output) : trained.status();
  return status.ok() ? checkpoints_.Finish(trainer_) : Rescued(status);
}

// All ranks stop after the same step.
absl::StatusOr<bool> TrainingRun::IsAskedToStop() const {
  double asked = stop_signal != 0 ? 1 : 0;
  ABSL_RETURN_IF_ERROR(SumOverRanks(ranks_, {&asked, 1}));
  return asked > 0;
}

absl::Status TrainingRun::Step(const Schedule& schedule) {
  const int64_t done = trainer_.num_steps();
  ABSL_RETURN_IF_ERROR(checkpoints_.BeforeStep(trainer_));
  const int64_t epoch_start = done / steps_per_epoch_ * batches_.per_epoch();
  const int64_t first = epoch_start + done % steps_per_epoch_ * options_.batches_per_step;
  std::vector<Inputs> inputs;
  for (int64_t batch = first; batch < std::min(first + options_.batches_per_step, epoch_start + batches_.per_epoch());
       ++batch) {
    absl::StatusOr<Inputs> read = batches_.ForStep(batch);
    if (!read.ok()) return Rescued(read.status());
    inputs.push_back(*std::move(read));
  }
  // The first step also plans and touches its memory, so it says little about the others.
  const bool profiles =
      (options_.profiles_ops || options_.profiles_steps) && (!times_.empty() || done + 1 == last_step_);
  Profile profile;
  const Clock::time_point start = Clock::now();
  const absl::StatusOr<double> loss = trainer_.StepOver(inputs, profiles ? &profile : nullptr);
  const Clock::time_point end = Clock::now();
  if (!loss.ok()) return WithContext(batches_.SourceOf(first), loss.status());
  if (profiles) profile_.AddRun(start, end, profile);
  curves_.steps.push_back({done + 1, *loss, trainer_.learning_rate() * schedule.ShareAt(done + 1)});
  times_.push_back(Milliseconds(end - start));
  checkpoints_.AfterStep();
  if (num_shown_ == 0 || is_complete() || end >= last_line_ + kTimeBetweenLines) ShowProgress();
  return absl::OkStatus();
}

// The ranks take the batches in turn.
absl::Status TrainingRun::Validate() {
  Score own;
  for (int64_t batch = ranks_ ? ranks_->rank() : 0; batch < validation_->per_epoch();
       batch += ranks_ ? ranks_->size() : 1) {
    ABSL_ASSIGN_OR_RETURN(const Inputs inputs, validation_->ForStep(batch));
    const absl::StatusOr<Score> score = trainer_.Evaluate(inputs);
    if (!score.ok()) return WithContext(validation_->SourceOf(batch), score.status());
    own += *score;
  }
  std::array sums = {own.count, own.losses, own.hits.value_or(0)};
  ABSL_RETURN_IF_ERROR(SumOverRanks(ranks_, absl::MakeSpan(sums)));
  const Score all{sums[0], sums[1], own.hits ? std::optional(sums[2]) : std::nullopt};
  const int64_t step = trainer_.num_steps();
  curves_.validations.push_back({step, all.loss(), all.accuracy()});
  const std::string when = step > 0 && step % steps_per_epoch_ == 0 ? absl::StrCat("epoch ", step / steps_per_epoch_)
                                                                    : absl::StrCat("step ", step);
  Say(absl::StrFormat("%s  validation loss %.6g%s", when, all.loss(),
                      all.hits ? absl::StrFormat("  accuracy %.2f%%", 100 * *all.accuracy()) : ""));
  return absl::OkStatus();
}

// A file that cannot be read or written leaves the weights good, so the steps so far need not be lost.
absl::Status TrainingRun::Rescued(const absl::Status& failure) {
  if (!times_.empty()) checkpoints_.Save(trainer_).IgnoreError();
  return failure;
}

// With the mean loss of the steps since the last line.
void TrainingRun::ShowProgress() {
  const auto steps = absl::MakeSpan(curves_.steps).subspan(std::exchange(num_shown_, curves_.steps.size()));
  double mean = 0;
  for (const report::Curves::Step& step : steps) mean += step.loss / static_cast<double>(steps.size());
  Say(absl::StrFormat("step %*d/%d  loss %.6g", absl::StrCat(last_step_).size(), trainer_.num_steps(), last_step_,
                      mean));
  last_line_ = Clock::now();
}

void TrainingRun::Say(std::string_view line) const {
  if (!is_first_rank()) return;
  if (workspace_.json) return Progress::Update(line);
  Print(line);
  std::fflush(stdout);
}

// Without the first step, if there are others.
double TrainingRun::MedianTime() const {
  if (times_.empty()) return NAN;
  std::vector<double> times(times_.begin() + (times_.size() > 1 ? 1 : 0), times_.end());
  std::ranges::sort(times);
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}

void TrainingRun::Report(double compile_milliseconds) const {
  if (!is_first_rank()) return;
  if (workspace_.json) {
    Json::Array losses, validations;
    for (const report::Curves::Step& step : curves_.steps) losses.emplace_back(step.loss);
    for (const auto& [step, loss, accuracy] : curves_.validations)
      validations.emplace_back(Json::Object{{"step", step}, {"loss", loss}, {"accuracy", accuracy.value_or(NAN)}});
    Json::Object report = {{"backend", workspace_.backend().name},
                           {"ranks", ranks_ ? ranks_->size() : 1},
                           {"parameters", trainer_.num_parameters()},
                           {"steps", trainer_.num_steps()},
                           {"interrupted", !is_complete()},
                           {"losses", losses},
                           {"validation", validations},
                           {"median_step_ms", MedianTime()},
                           {"min_step_ms", times_.empty() ? NAN : std::ranges::min(times_)},
                           {"first_step_ms", times_.empty() ? NAN : times_.front()},
                           {"compile_ms", compile_milliseconds}};
    if (options_.profiles_ops || options_.profiles_steps) report.emplace_back("profile", profile_.ToJson());
    workspace_.AddObservations(report);
    return Print(Json(report).ToString());
  }
  if (is_complete()) {
    Print(absl::StrCat("Wrote ", Quoted(options_.output), " after step ", last_step_,
                       times_.empty() ? "" : "; a step took " + FormatMilliseconds(MedianTime()) + " ms"));
  }
  if (options_.profiles_steps) profile_.PrintSteps();
  if (options_.profiles_ops) profile_.PrintOps();
}

// Dying of the signal tells a calling script to stop as well.
void TrainingRun::EndIfStopped() const {
  if (is_complete() || !is_first_rank()) return;
  Print(absl::StrCat("graph-opt: stopped after step ", trainer_.num_steps(), "; to go on, add --resume ",
                     Quoted(checkpoints_.path())),
        stderr);
  if (const absl::Status status = workspace_.WriteReport(absl::OkStatus()); !status.ok()) Warn(status.message());
  std::fflush(nullptr);
  const int signal = stop_signal != 0 ? stop_signal.load() : SIGTERM;
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace graphopt::cli
