#include "graphopt/ir/ops/recurrent.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/ops/common/matrix_product.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/ops/common/reals.h"
#include "ir/ops/common/strided.h"
#include "ir/ops/layers/gate_activations.h"

namespace graphopt::ops {
namespace {

using Vector = std::vector<double>;

enum Operand : uint8_t { kX, kW, kR, kBias, kLengths, kInitialState, kInitialCell, kPeepholes };

constexpr GateActivation kActivations[] = {
    {"Relu", [](double x, double, double) { return std::max(x, 0.0); }},
    {"Tanh", [](double x, double, double) { return std::tanh(x); }},
    {"Sigmoid", [](double x, double, double) { return 1 / (1 + std::exp(-x)); }},
    {"Softsign", [](double x, double, double) { return x / (1 + std::abs(x)); }},
    {"Softplus", [](double x, double, double) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }},
    {"LeakyRelu", [](double x, double alpha, double) { return x < 0 ? alpha * x : x; }, 1, 0.01},
    {"ThresholdedRelu", [](double x, double alpha, double) { return x > alpha ? x : 0; }, 1},
    {"Elu", [](double x, double alpha, double) { return x < 0 ? alpha * std::expm1(x) : x; }, 1},
    {"Affine", [](double x, double alpha, double beta) { return alpha * x + beta; }, 2},
    {"ScaledTanh", [](double x, double alpha, double beta) { return alpha * std::tanh(beta * x); }, 2, 1, 1},
    {"HardSigmoid", [](double x, double alpha, double beta) { return std::clamp(alpha * x + beta, 0.0, 1.0); }, 2, 0.2,
     0.5},
};

// What tells the three ops apart, besides their step.
struct Kind {
  int64_t num_gates;
  size_t num_activations;
  std::array<std::string_view, 3> usual_activations;
};
constexpr Kind kRnn{1, 1, {"Tanh"}};
constexpr Kind kGru{3, 2, {"Sigmoid", "Tanh"}};
constexpr Kind kLstm{4, 3, {"Sigmoid", "Tanh", "Tanh"}};

absl::StatusOr<std::vector<GateActivation>> ResolveActivations(const Recurrence& op, const Kind& kind) {
  const size_t count = kind.num_activations * op.num_directions();
  if (!op.activations.empty() && op.activations.size() < count) return Invalid("it needs ", count, " activations");
  std::vector<GateActivation> resolved;
  auto alpha = op.activation_alpha.begin();
  auto beta = op.activation_beta.begin();
  for (size_t i = 0; i < count; ++i) {
    const std::string_view name =
        op.activations.empty() ? kind.usual_activations[i % kind.num_activations] : op.activations[i];
    const GateActivation* found =
        std::ranges::find_if(kActivations, [&](const auto& one) { return absl::EqualsIgnoreCase(one.name, name); });
    if (found == std::end(kActivations)) return Invalid(Quoted(name), " is no activation");
    GateActivation& activation = resolved.emplace_back(*found);
    if (found->num_parameters > 0 && alpha != op.activation_alpha.end()) activation.alpha = *alpha++;
    if (found->num_parameters > 1 && beta != op.activation_beta.end()) activation.beta = *beta++;
  }
  return resolved;
}

void NormalizeRecurrence(Recurrence& op, const Kind& kind, const InferContext& c) {
  if (!op.hidden_size && c.rank(kR) == 3 && c.dims(kR)[2].is_static()) op.hidden_size = c.dims(kR)[2].value();
  bool usual = op.activations.size() >= kind.num_activations * op.num_directions();
  for (size_t i = 0; i < op.activations.size(); ++i) {
    usual &= absl::EqualsIgnoreCase(op.activations[i], kind.usual_activations[i % kind.num_activations]);
  }
  if (usual) op.activations.clear();
}

absl::Status InferRecurrence(const Recurrence& op, const Kind& kind, InferContext& c) {
  ABSL_RETURN_IF_ERROR(ResolveActivations(op, kind).status());
  if (op.clip && (std::isnan(*op.clip) || *op.clip < 0)) return Invalid("clip must not be negative");
  ABSL_RETURN_IF_ERROR(CheckFloats(c, kX, kBias));
  for (int i = kInitialState; i < c.num_operands(); ++i) {
    if (c.has(i) && c.dtype(i) != c.dtype(kX)) return Invalid("operand ", i, " must be ", Name(c.dtype(kX)));
  }
  if (c.has(kLengths) && !IsInteger(c.dtype(kLengths))) return Invalid("the lengths must be integers");
  ABSL_RETURN_IF_ERROR(CheckRank(c, kX, "input", 3));
  ABSL_RETURN_IF_ERROR(CheckRank(c, kR, "recurrence weights", 3));
  const Dim sequence = c.dims(kX)[op.layout ? 1 : 0];
  const Dim batch = c.dims(kX)[op.layout ? 0 : 1];
  const Dim directions = op.num_directions();
  const Dim hidden = op.hidden_size ? *op.hidden_size : c.dims(kR)[2];
  const Dim gates = hidden * kind.num_gates;
  const Dims state = op.layout ? Dims{batch, directions, hidden} : Dims{directions, batch, hidden};
  ABSL_RETURN_IF_ERROR(CheckDims(c, kW, "weights", {directions, gates, c.dims(kX)[2]}));
  ABSL_RETURN_IF_ERROR(CheckDims(c, kR, "recurrence weights", {directions, gates, hidden}));
  ABSL_RETURN_IF_ERROR(CheckDims(c, kBias, "bias", {directions, gates * 2}));
  ABSL_RETURN_IF_ERROR(CheckDims(c, kLengths, "lengths", {batch}));
  ABSL_RETURN_IF_ERROR(CheckDims(c, kInitialState, "initial state", state));
  ABSL_RETURN_IF_ERROR(CheckDims(c, kInitialCell, "initial cell", state));
  ABSL_RETURN_IF_ERROR(CheckDims(c, kPeepholes, "peepholes", {directions, hidden * 3}));
  const Dims all = op.layout ? Dims{batch, sequence, directions, hidden} : Dims{sequence, directions, batch, hidden};
  return c.YieldAll({{c.dtype(kX), all}, {c.dtype(kX), state}, {c.dtype(kX), state}});
}

// `count` elements of an optional operand, or zeros.
Vector ReadPart(const EvalContext& c, int operand, int64_t index, int64_t count) {
  Vector part(count);
  if (c.has(operand)) ReadReals(c.tensor(operand), index * count, absl::MakeSpan(part));
  return part;
}

// The parameters of one direction.
class Layer {
 public:
  Layer(const Recurrence& op, const EvalContext& c, int direction, absl::Span<const GateActivation> activations)
      : hidden_(c.tensor(kR).size(2)),
        num_gates_(c.tensor(kR).size(1) / hidden_),
        clip_(op.clip.value_or(HUGE_VALF)),
        activations_(activations),
        input_weights_(Transposed(c.tensor(kW), direction)),
        state_weights_(Transposed(c.tensor(kR), direction)),
        bias_(ReadPart(c, kBias, direction, 2 * num_gates_ * hidden_)),
        peepholes_(ReadPart(c, kPeepholes, direction, 3 * hidden_)) {}

  // The part of one gate that comes from the input, and the part that comes from the state. Each has its bias.
  Vector FromInput(int64_t gate, const Vector& x) const { return Project(input_weights_, gate, gate, x); }
  Vector FromState(int64_t gate, const Vector& state) const {
    return Project(state_weights_, gate, num_gates_ + gate, state);
  }
  Vector Gate(int64_t gate, const Vector& x, const Vector& state) const {
    Vector sum = FromInput(gate, x);
    std::ranges::transform(sum, FromState(gate, state), sum.begin(), std::plus());
    return sum;
  }

  double Activate(int index, double gate) const { return activations_[index](std::clamp(gate, -clip_, clip_)); }
  const GateActivation& activation(int index) const { return activations_[index]; }
  double peephole(int64_t gate, size_t index) const { return peepholes_[gate * hidden_ + index]; }

 private:
  // As [gate, column, hidden].
  Vector Transposed(const Tensor& weights, int direction) const {
    const int64_t columns = weights.size(2);
    const Window window{direction * weights.size(1) * columns, {hidden_ * columns, 1, columns}};
    return ReadWindow(weights, window, {num_gates_, columns, hidden_}).ToDoubles();
  }

  Vector Project(const Vector& weights, int64_t gate, int64_t bias_row, const Vector& x) const {
    Vector sum(bias_.begin() + bias_row * hidden_, bias_.begin() + (bias_row + 1) * hidden_);
    MultiplyAdd(x.data(), weights.data() + gate * std::ssize(x) * hidden_, sum.data(), 1, std::ssize(x), hidden_);
    return sum;
  }

  int64_t hidden_;
  int64_t num_gates_;
  double clip_;
  absl::Span<const GateActivation> activations_;
  Vector input_weights_;
  Vector state_weights_;
  Vector bias_;
  Vector peepholes_;
};

// Advances one sequence by one element.
using Step = absl::FunctionRef<void(const Layer& layer, const Vector& x, Vector& state, Vector& cell)>;

// Runs one batch entry in one direction, and writes its part of the three `results`.
void RunSequence(const Recurrence& op, const EvalContext& c, const Layer& layer, Step step, int direction,
                 int64_t entry, int64_t length, std::array<Tensor, 3>& results) {
  const Tensor& x = c.tensor(kX);
  const int64_t hidden = c.tensor(kR).size(2);
  const int64_t directions = op.num_directions();
  const int64_t slot = op.layout ? entry * directions + direction : direction * x.size(1) + entry;
  Vector state = ReadPart(c, kInitialState, slot, hidden);
  Vector cell = ReadPart(c, kInitialCell, slot, hidden);
  for (int64_t i = 0; i < length; ++i) {
    const int64_t time = direction == 1 || op.direction == Recurrence::Direction::kReverse ? length - 1 - i : i;
    const int64_t element = op.layout ? entry * x.size(1) + time : time * x.size(1) + entry;
    step(layer, ReadPart(c, kX, element, x.size(2)), state, cell);
    WriteReals(state, results[0],
               hidden * (op.layout ? element * directions + direction : time * directions * x.size(1) + slot));
  }
  // An empty sequence has no last state.
  if (length == 0) return;
  WriteReals(state, results[1], slot * hidden);
  WriteReals(cell, results[2], slot * hidden);
}

absl::Status Recur(const Recurrence& op, const Kind& kind, EvalContext& c, Step step) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<GateActivation> activations, ResolveActivations(op, kind));
  const int64_t longest = c.tensor(kX).size(op.layout ? 1 : 0);
  const int64_t batch = c.tensor(kX).size(op.layout ? 0 : 1);
  const Sizes lengths = c.has(kLengths) ? c.tensor(kLengths).ToInts() : Sizes(batch, longest);
  for (const int64_t length : lengths) {
    if (length < 0 || length > longest) return Invalid("the length ", length, " is not from 0 to ", longest);
  }
  Tensor all = c.NewResult();
  Sizes state_sizes = all.sizes();
  state_sizes.erase(state_sizes.begin() + (op.layout ? 1 : 0));
  std::array results = {all, Tensor(all.dtype(), state_sizes), Tensor(all.dtype(), state_sizes)};
  for (int direction = 0; direction < op.num_directions() && all.num_elements() > 0; ++direction) {
    const Layer layer(op, c, direction, absl::MakeSpan(activations).subspan(direction * kind.num_activations));
    for (int64_t entry = 0; entry < batch; ++entry) {
      RunSequence(op, c, layer, step, direction, entry, lengths[entry], results);
    }
  }
  return c.YieldAll({results.begin(), results.end()});
}

// Each step of each sequence meets all weights, those of the input and those of the state.
void CountProducts(CostContext& c) {
  for (const int weights : {1, 2}) c.AddProducts(c.dims(0, 0, -1), c.dims(weights));
}

}  // namespace

absl::StatusOr<std::vector<GateActivation>> GateActivationsOf(const Node& node) {
  if (const auto* lstm = node.As<LSTM>()) return ResolveActivations(lstm->recurrence, kLstm);
  if (const auto* gru = node.As<GRU>()) return ResolveActivations(gru->recurrence, kGru);
  return ResolveActivations(node.As<RNN>()->recurrence, kRnn);
}

void RNN::Normalize(const InferContext& c) { NormalizeRecurrence(recurrence, kRnn, c); }

absl::Status RNN::Infer(InferContext& c) const { return InferRecurrence(recurrence, kRnn, c); }

void RNN::Cost(CostContext& c) const { CountProducts(c); }

absl::Status RNN::Evaluate(EvalContext& c) const {
  return Recur(recurrence, kRnn, c, [](const Layer& layer, const Vector& x, Vector& state, Vector& /*cell*/) {
    state = layer.Gate(0, x, state);
    for (double& value : state) value = layer.Activate(0, value);
  });
}

void GRU::Normalize(const InferContext& c) { NormalizeRecurrence(recurrence, kGru, c); }

absl::Status GRU::Infer(InferContext& c) const { return InferRecurrence(recurrence, kGru, c); }

void GRU::Cost(CostContext& c) const { CountProducts(c); }

absl::Status GRU::Evaluate(EvalContext& c) const {
  return Recur(recurrence, kGru, c, [&](const Layer& layer, const Vector& x, Vector& state, Vector& /*cell*/) {
    const Vector update = layer.Gate(0, x, state);
    const Vector reset = layer.Gate(1, x, state);
    const auto apply_reset = [&](Vector values) {
      for (size_t i = 0; i < values.size(); ++i) values[i] *= layer.Activate(0, reset[i]);
      return values;
    };
    const Vector fresh = layer.FromInput(2, x);
    const Vector carried =
        linear_before_reset ? apply_reset(layer.FromState(2, state)) : layer.FromState(2, apply_reset(state));
    for (size_t i = 0; i < state.size(); ++i) {
      const double kept = layer.Activate(0, update[i]);
      state[i] = (1 - kept) * layer.Activate(1, fresh[i] + carried[i]) + kept * state[i];
    }
  });
}

void LSTM::Normalize(const InferContext& c) { NormalizeRecurrence(recurrence, kLstm, c); }

absl::Status LSTM::Infer(InferContext& c) const { return InferRecurrence(recurrence, kLstm, c); }

void LSTM::Cost(CostContext& c) const { CountProducts(c); }

absl::Status LSTM::Evaluate(EvalContext& c) const {
  return Recur(recurrence, kLstm, c, [&](const Layer& layer, const Vector& x, Vector& state, Vector& cell) {
    const std::array gates = {layer.Gate(0, x, state), layer.Gate(1, x, state), layer.Gate(2, x, state),
                              layer.Gate(3, x, state)};
    for (size_t i = 0; i < state.size(); ++i) {
      const auto open = [&](int gate) { return layer.Activate(0, gates[gate][i] + layer.peephole(gate, i) * cell[i]); };
      const double input = open(0);
      cell[i] = (input_forget ? 1 - input : open(2)) * cell[i] + input * layer.Activate(1, gates[3][i]);
      state[i] = open(1) * layer.activation(2)(cell[i]);
    }
  });
}

void RegisterRecurrentOps(OpRegistry& registry) { registry.Register<GRU, LSTM, RNN>(); }

}  // namespace graphopt::ops
