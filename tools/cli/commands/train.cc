// graph-opt train: runs a Trainer on batches from files, and writes the model for inference.
#include <algorithm>
#include <atomic>
#include <csignal>
#include <numeric>

#include "absl/strings/str_format.h"
#include "graphopt/ir/onnx.h"
#include "ir/support/files.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/data/batches.h"
#include "tools/cli/data/checkpoints.h"
#include "tools/cli/flags/optimizer_options.h"
#include "tools/cli/output/profile_summary.h"

namespace graphopt::cli {
namespace {

constexpr auto kTimeBetweenLines = std::chrono::seconds(1);

// The signal that has asked the run to stop, or 0.
std::atomic<int> stop_signal = 0;

void CatchStopSignals() {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int caught) { stop_signal = caught; });
}

// Dying of the signal tells a calling script to stop as well.
void EndBySignal() {
  std::fflush(nullptr);
  std::signal(stop_signal, SIG_DFL);
  std::raise(stop_signal);
}

struct CommandOptions {
  std::string path;
  std::string output;
  std::string folder;
  std::string loss;
  std::vector<std::string> trainable;
  std::optional<int64_t> steps;
  std::optional<int64_t> epochs;
  std::optional<int64_t> batch_size;
  std::optional<int64_t> seed;
  bool shuffles = false;
  bool profiles_ops = false;
  bool profiles_steps = false;
  OptimizerOptions optimizer;
  CheckpointOptions checkpoints;

  absl::Status Parse(const CommandLine& line, Workspace& workspace) {
    ABSL_RETURN_IF_ERROR(line.Parse({
        {"Options",
         {
             ModelFlag(path),
             {"-o,--output", Destination{&output}, "OUT", "The trained model, ready for inference."},
             {"--loss", &loss, "NAME", "The value to minimize. The default is the only output."},
             {"--wrt", CommaSeparated{&trainable}, "A,B", "Trains only these initializers."},
             {"--steps", &steps, "N", "Stops after step N, those of a resumed run counted."},
             {"--epochs", &epochs, "N", "Or after N passes over the data. The default is one.", 0, 1'000'000'000},
             {"--seed", &seed, "N", "For Dropout and --shuffle. The default is 0."},
             {"--profile", &profiles_ops, "", "Adds a table of the time in each op."},
             {"--profile-steps", &profiles_steps, "", "Adds a table of the time and the kernel of each node."},
             workspace.ReportFlag(),
             workspace.JsonFlag(),
         }},
        {"Data",
         {
             {"--data-dir", &folder, "DIR",
              "A test_data_set_N folder for each batch, or an <input>.npy for each input."},
             {"--batch-size", &batch_size, "N", "For .npy files. The default is the size that the model fixes.", 1},
             {"--shuffle", &shuffles, "", "Takes the folders or the samples in another order in each epoch."},
         }},
        optimizer.Flags(),
        checkpoints.Flags(),
        workspace.BackendFlags(),
        workspace.interface.Flags(),
        workspace.PipelineFlags(),
        workspace.DebugFlags(),
    }));
    if (folder.empty()) return WrongUsage("name the data with --data-dir; see ", line.name, " --help");
    if (output.empty()) return WrongUsage("name the trained model with -o; see ", line.name, " --help");
    if (steps && epochs) return WrongUsage("give --steps or --epochs, not both");
    if (checkpoints.path == output || checkpoints.path == path)
      return WrongUsage("--checkpoint would replace the model ", Quoted(checkpoints.path), "; name another file");
    return absl::OkStatus();
  }
};

class Run {
 public:
  Run(const CommandOptions& options, Workspace& workspace, Trainer& trainer, Batches& batches, Checkpoints& checkpoints)
      : options_(options),
        workspace_(workspace),
        trainer_(trainer),
        batches_(batches),
        checkpoints_(checkpoints),
        last_step_(options.steps.value_or(options.epochs.value_or(1) * batches.per_epoch())) {}

  // Writes the model, or a checkpoint if a signal cuts it short.
  absl::Status Train() {
    if (trainer_.num_steps() > last_step_) {
      return Invalid(Quoted(options_.checkpoints.resumed), " is at step ", trainer_.num_steps(),
                     ", past the end of this run at step ", last_step_, "; raise --steps or --epochs");
    }
    Say(absl::StrCat("Training ", FormatCount(trainer_.num_parameters()), " parameters on ", workspace_.backend().name,
                     " with ", options_.optimizer.name, " and ", batches_.Describe()));
    const absl::Status status = TrainAndWrite();
    if (status.ok()) return absl::OkStatus();
    const std::string_view advice = absl::IsOutOfRange(status) ? "; lower --lr, or check the data" : "";
    return {status.code(), absl::StrCat(status.message(), advice, "; ", checkpoints_.DescribeLastGood())};
  }

  bool is_complete() const { return trainer_.num_steps() == last_step_; }

  void Report(double compile_time) const {
    if (workspace_.json) {
      Json::Object report = {{"backend", workspace_.backend().name},
                             {"parameters", trainer_.num_parameters()},
                             {"steps", trainer_.num_steps()},
                             {"interrupted", !is_complete()},
                             {"losses", Json::Array(losses_.begin(), losses_.end())},
                             {"median_step_ms", MedianTime()},
                             {"min_step_ms", times_.empty() ? NAN : std::ranges::min(times_)},
                             {"first_step_ms", times_.empty() ? NAN : times_.front()},
                             {"compile_ms", compile_time}};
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

 private:
  absl::Status TrainAndWrite() {
    const Progress progress("Training");
    CatchStopSignals();
    while (!is_complete() && stop_signal == 0) ABSL_RETURN_IF_ERROR(Step());
    if (!is_complete()) return checkpoints_.Save(trainer_);
    const absl::StatusOr<Model> trained = trainer_.TrainedModel();
    const absl::Status status = trained.ok() ? SaveModel(*trained, options_.output) : trained.status();
    return status.ok() ? checkpoints_.Finish(trainer_) : Rescued(status);
  }

  absl::Status Step() {
    const int64_t done = trainer_.num_steps();
    ABSL_RETURN_IF_ERROR(checkpoints_.BeforeStep(trainer_));
    const absl::StatusOr<Inputs> inputs = batches_.ForStep(done);
    if (!inputs.ok()) return Rescued(inputs.status());
    // The first step also plans and touches its memory, so it says little about the others.
    const bool profiles =
        (options_.profiles_ops || options_.profiles_steps) && (!times_.empty() || done + 1 == last_step_);
    Profile profile;
    const Clock::time_point start = Clock::now();
    const absl::StatusOr<double> loss = trainer_.Step(*inputs, profiles ? &profile : nullptr);
    const Clock::time_point end = Clock::now();
    if (!loss.ok()) return WithContext(batches_.SourceOf(done), loss.status());
    if (profiles) profile_.AddRun(start, end, profile);
    losses_.push_back(*loss);
    times_.push_back(Milliseconds(end - start));
    checkpoints_.AfterStep();
    if (num_shown_ == 0 || is_complete() || end >= last_line_ + kTimeBetweenLines) ShowProgress();
    return absl::OkStatus();
  }

  // A file that cannot be read or written leaves the weights good, so the steps so far need not be lost.
  absl::Status Rescued(const absl::Status& failure) {
    if (!losses_.empty()) checkpoints_.Save(trainer_).IgnoreError();
    return failure;
  }

  // With the mean loss of the steps since the last line.
  void ShowProgress() {
    const double sum = std::accumulate(losses_.begin() + num_shown_, losses_.end(), 0.0);
    Say(absl::StrFormat("step %*d/%d  loss %.6g", absl::StrCat(last_step_).size(), trainer_.num_steps(), last_step_,
                        sum / static_cast<double>(std::ssize(losses_) - num_shown_)));
    num_shown_ = std::ssize(losses_);
    last_line_ = Clock::now();
  }

  void Say(std::string_view line) const {
    if (workspace_.json) return Progress::Update(line);
    Print(line);
    std::fflush(stdout);
  }

  // Without the first step, if there are others.
  double MedianTime() const {
    if (times_.empty()) return NAN;
    std::vector<double> times(times_.begin() + (times_.size() > 1 ? 1 : 0), times_.end());
    std::ranges::sort(times);
    return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  }

  const CommandOptions& options_;
  Workspace& workspace_;
  Trainer& trainer_;
  Batches& batches_;
  Checkpoints& checkpoints_;
  int64_t last_step_;
  std::vector<double> losses_;
  std::vector<double> times_;
  ProfileSummary profile_;
  int64_t num_shown_ = 0;
  Clock::time_point last_line_;
};

}  // namespace

absl::Status TrainCommand(const CommandLine& line, Workspace& workspace) {
  CommandOptions options;
  ABSL_RETURN_IF_ERROR(options.Parse(line, workspace));
  TrainOptions training{.loss = options.loss, .trainable = options.trainable, .seed = options.seed.value_or(0)};
  ABSL_ASSIGN_OR_RETURN(training.optimizer, options.optimizer.Optimizer());
  ABSL_ASSIGN_OR_RETURN(const std::optional<float> rate, options.optimizer.LearningRate());
  ABSL_RETURN_IF_ERROR(workspace.Assemble());
  ABSL_ASSIGN_OR_RETURN(const Model* model, workspace.Load(options.path));
  // Better to fail now than after the last step.
  ABSL_RETURN_IF_ERROR(OutputFile(options.output).Flush());
  const std::optional<int64_t> shuffle_seed = options.shuffles ? std::optional(training.seed) : std::nullopt;
  ABSL_ASSIGN_OR_RETURN(Batches batches, Batches::Open(*model, {options.folder, options.batch_size, shuffle_seed}));
  training.data = batches.Describe();

  const Clock::time_point compile_start = Clock::now();
  absl::StatusOr<Trainer> trainer = [&] {
    const Progress progress("Compiling");
    return Trainer::Create(*model, workspace.MakeBackend(), training, workspace.MakeCompileOptions());
  }();
  if (!trainer.ok()) return WithContext(Quoted(options.path), trainer.status());
  const double compile_time = Milliseconds(Clock::now() - compile_start);
  Checkpoints checkpoints(options.checkpoints, options.output);
  ABSL_RETURN_IF_ERROR(checkpoints.Start(*trainer));
  if (rate) trainer->set_learning_rate(*rate);

  Run run(options, workspace, *trainer, batches, checkpoints);
  ABSL_RETURN_IF_ERROR(run.Train());
  run.Report(compile_time);
  if (run.is_complete()) return absl::OkStatus();
  Print(absl::StrCat("graph-opt: stopped after step ", trainer->num_steps(), "; to go on, add --resume ",
                     Quoted(checkpoints.path())),
        stderr);
  EndBySignal();
  return absl::OkStatus();
}

}  // namespace graphopt::cli
