#include "graphopt/lowering/trainer.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ir/support/guard.h"
#include "ir/types/finite.h"
#include "ir/types/spill.h"
#include "lowering/training/settings.h"
#include "lowering/training/step_model.h"

namespace graphopt {
namespace {

// Leaves in `batch` the samples of this rank. The first ranks get one more if they do not divide evenly.
absl::Status TakeOwnPart(const Objective& objective, const Ranks& ranks, std::vector<Datum>& batch,
                         StepScalars& scalars) {
  ABSL_ASSIGN_OR_RETURN(const int64_t all, objective.CountSamples(batch));
  if (all == 0) return Invalid("the batch has no samples");
  const auto start_of = [&](int64_t rank) { return rank * (all / ranks.size()) + std::min(rank, all % ranks.size()); };
  const int64_t count = start_of(ranks.rank() + 1) - start_of(ranks.rank());
  scalars.has_samples = count > 0;
  scalars.first_sample = count > 0 ? start_of(ranks.rank()) : 0;
  for (const int input : objective.sampled) {
    const auto whole = std::make_shared<Tensor>(std::get<Tensor>(batch[input]));
    if (whole->dtype() == DType::kString) return Unsupported("strings cannot be shared among ranks");
    Sizes sizes = whole->sizes();
    sizes[0] = std::max<int64_t>(count, 1);
    const char* first = static_cast<const char*>(whole->data()) + whole->num_bytes() / all * scalars.first_sample;
    batch[input] = Tensor::Borrow(whole->dtype(), std::move(sizes), first, whole);
  }
  return absl::OkStatus();
}

template <typename T>
absl::Span<char> BytesOfObject(T& object) {
  return {reinterpret_cast<char*>(&object), sizeof object};
}

}  // namespace

double Schedule::ShareAt(int64_t step) const {
  if (step <= warmup_steps) return static_cast<double>(step) / static_cast<double>(warmup_steps);
  if (!last_step) return 1;
  if (step > *last_step) return 0;
  const double progress = static_cast<double>(step - 1 - warmup_steps) / static_cast<double>(*last_step - warmup_steps);
  return (1 + std::cos(std::numbers::pi * progress)) / 2;
}

Score& Score::operator+=(const Score& other) {
  count += other.count, losses += other.losses;
  if (other.hits) hits = hits.value_or(0) + *other.hits;
  return *this;
}

struct Trainer::State {
  // Those that a checkpoint holds.
  absl::StatusOr<std::vector<Tensor>> ReadVariables() const {
    ABSL_RETURN_IF_ERROR(divergence);
    ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> values, variables->Read());
    values.resize(start.tensors.size());
    for (size_t i = 0; i < values.size(); ++i) {
      // A mask may hold infinities on purpose.
      if (IsAllFinite(values[i]) || !IsAllFinite(start.tensors[i].second)) continue;
      return absl::OutOfRangeError(
          absl::StrCat(Quoted(start.tensors[i].first), " is not finite after step ", num_steps));
    }
    return values;
  }

  absl::Status WriteVariables(std::vector<Tensor> values) {
    for (size_t i = 0; accumulate && i < trainable.parameters.size(); ++i)
      values.push_back(Tensor::Splat(Tensor::Scalar(values[i].dtype(), 0), values[i].sizes()));
    ABSL_ASSIGN_OR_RETURN(variables, update.NewVariables(values));
    evaluator.reset();
    return absl::OkStatus();
  }

  // Returns the loss.
  absl::StatusOr<double> Run(const Executable& executable, std::vector<Datum> batch, StepScalars scalars,
                             Profile* profile) {
    if (options.ranks) ABSL_RETURN_IF_ERROR(TakeOwnPart(objective, *options.ranks, batch, scalars));
    std::vector<Datum> inputs;
    for (const Value* input : objective.interface.graph->inputs()) {
      if (!trainable.IsVariable(input->name())) inputs.push_back(std::move(batch[input->index()]));
    }
    scalars.AppendTo(inputs);
    evaluator.reset();
    ABSL_RETURN_IF_ERROR(executable.RunInto(*variables, inputs, outputs, profile));
    const double loss = std::get<Tensor>(outputs.front()).DoubleAt(0);
    if (std::isfinite(loss)) return loss;
    return divergence = absl::OutOfRangeError(
               absl::StrCat("the loss of step ", scalars.step, " is not finite (", std::abs(loss), ")"));
  }

  TrainOptions options;
  TrainableModel trainable;
  Objective objective;
  // The state of the run before its first step.
  Checkpoint start;
  Executable update;
  std::optional<Executable> accumulate;
  // For models on the side, which no observer sees.
  std::function<absl::StatusOr<Executable>(const Model&)> compile;
  std::optional<Variables> variables;
  // For the present weights.
  std::optional<Executable> evaluator;
  Schedule schedule;
  int64_t num_steps = 0;
  absl::Status divergence;
  std::vector<Datum> outputs;
};

Trainer::Trainer(std::unique_ptr<State> state) : state_(std::move(state)) {}
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

absl::StatusOr<Trainer> Trainer::Create(const Model& model, std::shared_ptr<const Backend> backend,
                                        const TrainOptions& options, CompileOptions compile_options) try {
  if (!ops::NumOptimizerStates(options.optimizer))
    return Invalid(options.optimizer.name(), " is no optimizer; choose one from graphopt/ir/ops/optimizers.h");
  const auto compile = [backend, limits = compile_options.limits](const Model& aside) {
    return Executable::Compile(aside, backend, {.warms_up = false, .limits = limits});
  };
  const auto make_runner = [&](const Model& aside) -> absl::StatusOr<ModelRunner> {
    ABSL_ASSIGN_OR_RETURN(const Executable executable, compile(aside));
    return [executable](const std::vector<Datum>& inputs) { return executable.Run(inputs); };
  };
  ABSL_ASSIGN_OR_RETURN(TrainableModel trainable, MakeTrainable(model, options));
  SecureWeights(trainable.model);
  ABSL_ASSIGN_OR_RETURN(Objective objective, MakeObjective(trainable, options, make_runner));
  ABSL_ASSIGN_OR_RETURN(const StepModels steps, MakeStepModels(objective, options, compile_options));

  Checkpoint start{.settings = SettingsOf(model, objective, options)};
  std::vector<Tensor> values;
  const size_t num_sums = options.accumulates ? trainable.parameters.size() : 0;
  for (const Value* variable :
       steps.update.graph->inputs().last(steps.num_variables).first(steps.num_variables - num_sums)) {
    const Type& type = variable->type();
    const bool is_state = values.size() >= trainable.parameters.size() + trainable.statistics.size();
    const auto first_value = [&] {
      return is_state ? Tensor::Splat(Tensor::Scalar(type.dtype, 0), type.sizes())
                      : trainable.model.defaults.at(variable->name());
    };
    // Reading a splat spells it out, so the checkpoint gets one that stays unread.
    values.push_back(first_value());
    start.tensors.emplace_back(variable->name(), first_value());
  }
  compile_options.num_variables = steps.num_variables;
  compile_options.warms_up = false;
  ABSL_ASSIGN_OR_RETURN(Executable update, Executable::Compile(steps.update, backend, compile_options));
  std::optional<Executable> accumulate;
  if (steps.accumulate) {
    compile_options.passes.observers.clear();
    ABSL_ASSIGN_OR_RETURN(accumulate,
                          Executable::Compile(*steps.accumulate, std::move(backend), std::move(compile_options)));
  }
  auto state = std::make_unique<State>(options, std::move(trainable), std::move(objective), std::move(start),
                                       std::move(update), std::move(accumulate), compile);
  ABSL_RETURN_IF_ERROR(state->WriteVariables(std::move(values)));
  return Trainer(std::move(state));
} catch (...) {
  return Caught("prepare the training");
}

const Model& Trainer::interface() const { return state_->objective.interface; }

std::optional<int64_t> Trainer::own_batch_size() const { return state_->objective.own_batch_size; }

absl::StatusOr<Tensor> Trainer::Fit(int input, const Tensor& tensor) const {
  return Guarded("convert the data", [&] { return state_->objective.Fit(input, tensor); });
}

absl::StatusOr<double> Trainer::Step(absl::Span<const Datum> inputs, Profile* profile) try {
  return StepOver({{inputs.begin(), inputs.end()}}, profile);
} catch (...) {
  return Caught("make a step of training");
}

absl::StatusOr<double> Trainer::StepOver(absl::Span<const std::vector<Datum>> batches, Profile* profile) try {
  State& state = *state_;
  ABSL_RETURN_IF_ERROR(state.divergence);
  if (batches.empty() || (batches.size() > 1 && !state.accumulate))
    return Invalid("a step has one batch, or with accumulation several, but not ", batches.size());
  std::vector<std::vector<Datum>> fitting;
  double total = 0;
  for (const std::vector<Datum>& batch : batches) {
    ABSL_ASSIGN_OR_RETURN(fitting.emplace_back(), state.objective.Fit(batch));
    if (state.objective.judge) ABSL_RETURN_IF_ERROR(state.objective.CountSamples(fitting.back()).status());
    total += static_cast<double>(state.objective.Weight(fitting.back()));
  }
  const int64_t step = state.num_steps + 1;
  // The odd factors keep the keys of nearby seeds and batches far apart.
  uint64_t key = static_cast<uint64_t>(state.options.seed) * 0x9E3779B97F4A7C15U + static_cast<uint64_t>(step);
  double mean = 0;
  for (size_t i = 0; i < fitting.size(); ++i, key += 0xD1B54A32D192ED03U) {
    const StepScalars scalars{
        .rate = static_cast<float>(state.options.learning_rate * state.schedule.ShareAt(step)),
        .step = step,
        .key = static_cast<int64_t>(key),
        .weight =
            fitting.size() == 1 ? 1 : static_cast<double>(state.objective.Weight(fitting[i])) / std::max(total, 1.0),
        .is_first = i == 0};
    const Executable& executable = i + 1 < fitting.size() ? *state.accumulate : state.update;
    ABSL_ASSIGN_OR_RETURN(const double loss, state.Run(executable, std::move(fitting[i]), scalars, profile));
    mean += loss * scalars.weight;
  }
  state.num_steps = step;
  return mean;
} catch (...) {
  return Caught("make a step of training");
}

absl::Span<const Datum> Trainer::watched() const {
  return absl::MakeSpan(state_->outputs).subspan(state_->outputs.empty() ? 0 : 1);
}

absl::StatusOr<Score> Trainer::Evaluate(absl::Span<const Datum> inputs) try {
  State& state = *state_;
  ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> batch, state.objective.Fit(inputs));
  if (state.objective.judge) ABSL_RETURN_IF_ERROR(state.objective.CountSamples(batch).status());
  if (!state.evaluator) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> values, state.ReadVariables());
    ABSL_ASSIGN_OR_RETURN(const Model model, InferenceModel(state.objective.trainable, values));
    ABSL_ASSIGN_OR_RETURN(state.evaluator, state.compile(model));
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> results, state.evaluator->Run(batch));
  Score score{.count = static_cast<double>(state.objective.Weight(batch))};
  score.losses = std::get<Tensor>(results[0]).DoubleAt(0) * score.count;
  if (results.size() > 1) score.hits = std::get<Tensor>(results[1]).DoubleAt(0);
  return score;
} catch (...) {
  return Caught("evaluate the model");
}

int64_t Trainer::num_steps() const { return state_->num_steps; }

int64_t Trainer::num_parameters() const {
  int64_t count = 0;
  for (const std::string& name : state_->trainable.parameters)
    count += state_->trainable.model.defaults.at(name).num_elements();
  return count;
}

float Trainer::learning_rate() const { return state_->options.learning_rate; }

void Trainer::set_learning_rate(float rate) { state_->options.learning_rate = rate; }

void Trainer::set_schedule(const Schedule& schedule) {
  state_->schedule = schedule;
  state_->start.settings.erase("schedule");
  if (const std::string text = DescribeSchedule(schedule); !text.empty()) state_->start.settings["schedule"] = text;
}

void Trainer::DescribeData(std::string description) { state_->start.settings["data"] = std::move(description); }

absl::StatusOr<Checkpoint> Trainer::TakeCheckpoint() const try {
  ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> values, state_->ReadVariables());
  Checkpoint checkpoint{state_->num_steps, learning_rate(), state_->start.settings, state_->start.tensors};
  for (size_t i = 0; i < values.size(); ++i) checkpoint.tensors[i].second = std::move(values[i]);
  return checkpoint;
} catch (...) {
  return Caught("take a checkpoint");
}

absl::StatusOr<Model> Trainer::TrainedModel() const try {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> values, state_->ReadVariables());
  return InferenceModel(state_->trainable, values);
} catch (...) {
  return Caught("make the trained model");
}

absl::Status Trainer::Resume(const Checkpoint& checkpoint) try {
  ABSL_RETURN_IF_ERROR(CheckResumable(checkpoint, state_->start));
  std::vector<Tensor> values;
  values.reserve(checkpoint.tensors.size());
  for (const auto& [name, tensor] : checkpoint.tensors) values.push_back(tensor);
  ABSL_RETURN_IF_ERROR(state_->WriteVariables(std::move(values)));
  state_->num_steps = checkpoint.num_steps;
  set_learning_rate(checkpoint.learning_rate);
  state_->divergence = absl::OkStatus();
  return absl::OkStatus();
} catch (...) {
  return Caught("resume the training");
}

absl::Status Trainer::FollowFirstRank() try {
  Ranks* ranks = state_->options.ranks.get();
  if (!ranks) return absl::OkStatus();
  uint32_t checksum = ChecksumOfSettings(state_->start);
  ABSL_RETURN_IF_ERROR(ranks->Broadcast(BytesOfObject(checksum)));
  if (checksum != ChecksumOfSettings(state_->start))
    return Invalid("the model, the data or the options are not those of rank 0");
  ABSL_RETURN_IF_ERROR(ranks->Broadcast(BytesOfObject(state_->num_steps)));
  ABSL_RETURN_IF_ERROR(ranks->Broadcast(BytesOfObject(state_->options.learning_rate)));
  ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> values, state_->ReadVariables());
  for (Tensor& value : values)
    ABSL_RETURN_IF_ERROR(
        ranks->Broadcast({static_cast<char*>(value.mutable_data()), static_cast<size_t>(value.num_bytes())}));
  return state_->WriteVariables(std::move(values));
} catch (...) {
  return Caught("follow the first rank");
}

}  // namespace graphopt
