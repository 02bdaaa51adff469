// graph-opt train: runs a Trainer on batches from files, and writes the model for inference.
#include <thread>

#include "graphopt/lowering/mpi.h"
#include "ir/support/files.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/flags/recipe_options.h"
#include "tools/cli/training/training_run.h"

namespace graphopt::cli {
namespace {

struct CommandOptions {
  std::string path;
  std::string data;
  std::string validation_data;
  std::optional<int64_t> batch_size;
  bool shuffles = false;
  RecipeOptions recipe;
  RunOptions run;

  absl::Status Parse(const CommandLine& line, Workspace& workspace) {
    std::vector<FlagGroup> groups = {
        {"Options",
         {
             ModelFlag(path),
             {"-o,--output", Destination{&run.output}, "OUT", "The trained model, ready for inference."},
             {"--steps", &run.steps, "N", "Stops after step N, those of a resumed run counted."},
             {"--epochs", &run.epochs, "N", "Or after N passes over the data. The default is one.", 0, 1'000'000'000},
             {"--profile", &run.profiles_ops, "", "Adds a table of the time in each op."},
             {"--profile-steps", &run.profiles_steps, "", "Adds a table of the time and the kernel of each node."},
             workspace.ReportFlag(),
             workspace.JsonFlag(),
         }},
        {"Data",
         {
             {"--data-dir", &data, "DIR",
              "Holds an <input>.npy for each input or test_data_set_N folders, or is an .npz file."},
             {"--validation-dir", &validation_data, "DIR", "The same, for the loss and the accuracy after each epoch."},
             {"--batch-size", &batch_size, "N",
              "Of all ranks together. The default is the model's, or 32 with --criterion.", 1},
             {"--shuffle", &shuffles, "", "Takes the folders or the samples in another order in each epoch."},
         }}};
    std::ranges::move(recipe.Flags(), std::back_inserter(groups));
    groups.insert(groups.end(), {run.checkpoints.Flags(), workspace.BackendFlags(), workspace.interface.Flags(),
                                 workspace.PipelineFlags(), workspace.DebugFlags()});
    ABSL_RETURN_IF_ERROR(line.Parse(std::move(groups)));
    if (data.empty()) return WrongUsage("name the data with --data-dir; see ", line.name, " --help");
    if (run.output.empty()) return WrongUsage("name the trained model with -o; see ", line.name, " --help");
    if (run.steps && run.epochs) return WrongUsage("give --steps or --epochs, not both");
    if (run.checkpoints.path == run.output || run.checkpoints.path == path)
      return WrongUsage("--checkpoint would replace the model ", Quoted(run.checkpoints.path), "; name another file");
    run.batches_per_step = recipe.batches_per_step.value_or(1);
    return absl::OkStatus();
  }
};

struct Data {
  Batches training;
  std::optional<Batches> validation;
};

absl::StatusOr<Data> OpenData(const CommandOptions& options, const Trainer& trainer) {
  constexpr int64_t kUsualBatchSize = 32;
  BatchOptions batches{.folder = options.data,
                       .batch_size = options.batch_size,
                       .usual_batch_size = trainer.own_batch_size(),
                       .fit = std::bind_front(&Trainer::Fit, &trainer)};
  if (options.shuffles) batches.shuffle_seed = options.recipe.seed.value_or(0);
  if (!batches.usual_batch_size && !options.recipe.criterion.empty()) batches.usual_batch_size = kUsualBatchSize;
  ABSL_ASSIGN_OR_RETURN(Batches training, Batches::Open(trainer.interface(), batches));
  Data data{std::move(training)};
  if (options.validation_data.empty()) return data;
  const int64_t size = options.batch_size.value_or(batches.usual_batch_size.value_or(kUsualBatchSize));
  ABSL_ASSIGN_OR_RETURN(data.validation, Batches::Open(trainer.interface(), {.folder = options.validation_data,
                                                                             .usual_batch_size = size,
                                                                             .fit = batches.fit}));
  return data;
}

absl::Status Train(const CommandLine& line, Workspace& workspace, const std::shared_ptr<Ranks>& ranks) {
  CommandOptions options;
  ABSL_RETURN_IF_ERROR(options.Parse(line, workspace));
  ABSL_ASSIGN_OR_RETURN(TrainOptions training, options.recipe.ToTrainOptions());
  training.ranks = ranks;
  const bool writes = !ranks || ranks->rank() == 0;
  if (!writes) workspace.debug_options = {};
  if (ranks && !workspace.backend_options.threads) workspace.backend_options.threads = CoresOfRank();
  ABSL_RETURN_IF_ERROR(workspace.Assemble());
  ABSL_ASSIGN_OR_RETURN(const Model* model, workspace.Load(options.path));
  // Better to fail now than after the last step.
  if (writes) ABSL_RETURN_IF_ERROR(OutputFile(options.run.output).Flush());

  const Clock::time_point compile_start = Clock::now();
  absl::StatusOr<Trainer> trainer = [&] {
    const Progress progress("Compiling");
    return Trainer::Create(*model, workspace.MakeBackend(), training, workspace.MakeCompileOptions());
  }();
  if (!trainer.ok()) return WithContext(Quoted(options.path), trainer.status());
  const double compile_time = Milliseconds(Clock::now() - compile_start);

  ABSL_ASSIGN_OR_RETURN(Data data, OpenData(options, *trainer));
  TrainingRun run(options.run, workspace, *trainer, data.training, data.validation ? &*data.validation : nullptr,
                  ranks.get());
  const Schedule schedule = options.recipe.ScheduleUntil(run.last_step());
  trainer->set_schedule(schedule);
  trainer->DescribeData(run.DescribeData());
  ABSL_RETURN_IF_ERROR(run.Start());
  if (!options.recipe.optimizer.rate.empty()) trainer->set_learning_rate(training.learning_rate);

  ABSL_RETURN_IF_ERROR(run.Train(options.recipe.optimizer.name, schedule));
  run.Report(compile_time);
  if (ranks) ABSL_RETURN_IF_ERROR(ranks->Leave());
  run.EndIfStopped();
  return absl::OkStatus();
}

}  // namespace

absl::Status TrainCommand(const CommandLine& line, Workspace& workspace) {
  ABSL_ASSIGN_OR_RETURN(workspace.ranks, JoinMpi());
  const std::shared_ptr<Ranks>& ranks = workspace.ranks;
  absl::Status status = Train(line, workspace, ranks);
  if (ranks && ExitStatus(status) == 0 && !status.ok()) ABSL_RETURN_IF_ERROR(ranks->Leave());
  if (ExitStatus(status) == 0 || !ranks || ranks->rank() == 0) return status;
  // Most failures befall all ranks. The first then has time to save what it can and to say so, which ends the others.
  std::this_thread::sleep_for(std::chrono::seconds(5));
  return WithContext(absl::StrCat("rank ", ranks->rank()), status);
}

}  // namespace graphopt::cli
