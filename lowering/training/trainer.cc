#include "graphopt/lowering/trainer.h"

#include <algorithm>
#include <cmath>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "ir/support/guard.h"
#include "ir/types/finite.h"
#include "ir/types/spill.h"
#include "lowering/training/trainable_model.h"

namespace graphopt {
namespace {

// Such as "Sgd(weight_decay=0.01)".
std::string DescribeOptimizer(const Operator& optimizer) {
  const auto append = [](std::string* out, const Attribute& attribute) {
    // StrFormat would end the process if it ran out of memory.
    std::array<char, 32> digits{};
    absl::SNPrintF(digits.data(), digits.size(), "%.7g", std::get<float>(attribute.value));
    absl::StrAppend(out, attribute.name, "=", digits.data());
  };
  // The others only choose among spellings of the same arithmetic.
  Attributes numbers = optimizer.attributes();
  std::erase_if(numbers, [](const Attribute& attribute) { return !std::holds_alternative<float>(attribute.value); });
  return absl::StrCat(optimizer.name(), "(", absl::StrJoin(numbers, ", ", append), ")");
}

// Tells apart models whose variables are alike.
std::string Fingerprint(const Graph& graph) {
  absl::crc32c_t checksum{0};
  Walk(graph, [&](const Node& node) { checksum = absl::ExtendCrc32c(checksum, node.op().name()); });
  return absl::StrCat(graph.num_nodes(), " nodes with checksum ",
                      absl::Hex(static_cast<uint32_t>(checksum), absl::kZeroPad8));
}

std::string DescribeTensor(const std::pair<std::string, Tensor>& named) {
  return absl::StrCat(named.second.type().ToString(), " ", Quoted(named.first));
}

}  // namespace

struct Trainer::State {
  absl::StatusOr<std::vector<Tensor>> ReadVariables() const {
    ABSL_RETURN_IF_ERROR(divergence);
    ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> values, variables.Read());
    for (size_t i = 0; i < values.size(); ++i) {
      // A mask may hold infinities on purpose.
      if (IsAllFinite(values[i]) || !IsAllFinite(start.tensors[i].second)) continue;
      return absl::OutOfRangeError(
          absl::StrCat(Quoted(start.tensors[i].first), " is not finite after step ", num_steps));
    }
    return values;
  }

  TrainableModel trainable;
  // The state of the run before its first step.
  Checkpoint start;
  Executable executable;
  Variables variables;
  int64_t seed;
  float learning_rate;
  int64_t num_steps = 0;
  absl::Status divergence;
  std::vector<Datum> inputs;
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
  ABSL_ASSIGN_OR_RETURN(TrainableModel trainable, MakeTrainable(model, options));
  SecureWeights(trainable.model);
  ABSL_ASSIGN_OR_RETURN(const Model step, StepModel(trainable, options.optimizer, compile_options));

  Checkpoint start{.settings = {{"model", Fingerprint(*model.graph)},
                                {"loss", trainable.loss},
                                {"optimizer", DescribeOptimizer(options.optimizer)},
                                {"seed", absl::StrCat(options.seed)},
                                {"data", options.data}}};
  std::vector<Tensor> values;
  for (const Value* variable : step.graph->inputs().last(step.graph->outputs().size() - 1)) {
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
  compile_options.num_variables = static_cast<int>(values.size());
  compile_options.warms_up = false;
  ABSL_ASSIGN_OR_RETURN(Executable executable,
                        Executable::Compile(step, std::move(backend), std::move(compile_options)));
  ABSL_ASSIGN_OR_RETURN(Variables variables, executable.NewVariables(values));
  return Trainer(std::make_unique<State>(std::move(trainable), std::move(start), std::move(executable),
                                         std::move(variables), options.seed, options.learning_rate));
} catch (...) {
  return Caught("prepare the training");
}

absl::StatusOr<double> Trainer::Step(absl::Span<const Datum> inputs, Profile* profile) try {
  State& state = *state_;
  ABSL_RETURN_IF_ERROR(state.divergence);
  if (std::ssize(inputs) != state.trainable.num_own_inputs)
    return Invalid("the model has ", state.trainable.num_own_inputs, " inputs, but was given ", inputs.size());
  state.inputs.clear();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = state.trainable.model.graph->inputs()[i]->name();
    if (!state.trainable.IsVariable(name)) {
      state.inputs.push_back(inputs[i]);
    } else if (!std::holds_alternative<std::monostate>(inputs[i])) {
      return Invalid("input ", Quoted(name),
                     " is being trained, so a batch cannot give it; leave it out of one of them");
    }
  }
  const int64_t step = state.num_steps + 1;
  // The odd factor keeps the keys of nearby seeds far apart.
  const uint64_t key = static_cast<uint64_t>(state.seed) * 0x9E3779B97F4A7C15U + static_cast<uint64_t>(step);
  state.inputs.emplace_back(Tensor::Scalar(DType::kFloat32, state.learning_rate));
  state.inputs.emplace_back(Tensor::Scalar(DType::kFloat32, static_cast<double>(step)));
  state.inputs.emplace_back(Tensor::FromInts(DType::kInt64, {}, {static_cast<int64_t>(key)}));
  ABSL_RETURN_IF_ERROR(state.executable.RunInto(state.variables, state.inputs, state.outputs, profile));
  const double loss = std::get<Tensor>(state.outputs.front()).DoubleAt(0);
  if (!std::isfinite(loss)) {
    state.divergence =
        absl::OutOfRangeError(absl::StrCat("the loss of step ", step, " is not finite (", std::abs(loss), ")"));
    return state.divergence;
  }
  state.num_steps = step;
  return loss;
} catch (...) {
  return Caught("make a step of training");
}

int64_t Trainer::num_steps() const { return state_->num_steps; }

int64_t Trainer::num_parameters() const {
  int64_t count = 0;
  for (const std::string& name : state_->trainable.parameters)
    count += state_->trainable.model.defaults.at(name).num_elements();
  return count;
}

void Trainer::set_learning_rate(float rate) { state_->learning_rate = rate; }

absl::StatusOr<Checkpoint> Trainer::TakeCheckpoint() const try {
  ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> values, state_->ReadVariables());
  Checkpoint checkpoint{state_->num_steps, state_->learning_rate, state_->start.settings, state_->start.tensors};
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
  const Checkpoint& own = state_->start;
  const auto mismatch = [](std::string_view theirs, std::string_view ours) {
    return Invalid("the checkpoint has ", theirs, ", but this run has ", ours,
                   "; resume with the model, the data and the options that it was taken with");
  };
  for (const auto& [name, ours] : own.settings) {
    const std::string theirs = checkpoint.settings.contains(name) ? checkpoint.settings.at(name) : "";
    if (theirs != ours) return mismatch(absl::StrCat("the ", name, " ", Quoted(theirs)), Quoted(ours));
  }
  if (checkpoint.tensors.size() != own.tensors.size())
    return mismatch(absl::StrCat(checkpoint.tensors.size(), " tensors"), absl::StrCat(own.tensors.size()));
  std::vector<Tensor> values;
  for (size_t i = 0; i < own.tensors.size(); ++i) {
    const std::string theirs = DescribeTensor(checkpoint.tensors[i]);
    if (const std::string ours = DescribeTensor(own.tensors[i]); theirs != ours) return mismatch(theirs, ours);
    values.push_back(checkpoint.tensors[i].second);
  }
  ABSL_ASSIGN_OR_RETURN(state_->variables, state_->executable.NewVariables(values));
  state_->num_steps = checkpoint.num_steps;
  state_->learning_rate = checkpoint.learning_rate;
  state_->divergence = absl::OkStatus();
  return absl::OkStatus();
} catch (...) {
  return Caught("resume the training");
}

}  // namespace graphopt
