#include "passes/autodiff/loops/recurrent.h"

#include "graphopt/ir/op_registry.h"
#include "graphopt/ir/ops/control_flow.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/recurrent.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/expr.h"
#include "ir/ops/layers/gate_activations.h"

namespace graphopt::autodiff {
namespace {

using Exprs = std::vector<Expr>;

enum RecurrentOperand : uint8_t { kX, kW, kR, kBias, kLengths, kInitialState, kInitialCell, kPeepholes };

const ops::Recurrence& RecurrenceOf(const Node& node) {
  if (const auto* lstm = node.As<ops::LSTM>()) return lstm->recurrence;
  return node.Is<ops::GRU>() ? node.As<ops::GRU>()->recurrence : node.As<ops::RNN>()->recurrence;
}

Expr Activated(const ops::GateActivation& activation, Expr x) {
  if (activation.name == "Affine") return x * activation.alpha + activation.beta;
  if (activation.name == "ScaledTanh") return (x * activation.beta).Apply(ops::Tanh{}) * activation.alpha;
  // The others are ops of the same name.
  Attributes attributes = {{"alpha", static_cast<float>(activation.alpha)},
                           {"beta", static_cast<float>(activation.beta)}};
  return x.Apply(*Operator::FromAttributes(*OpRegistry::Builtin().Find("", activation.name).at(0), attributes));
}

// One direction of a layer.
class Direction {
 public:
  Direction(const Node& node, int index, absl::Span<const ops::GateActivation> activations, Builder& b)
      : node_(node), op_(RecurrenceOf(node)), index_(index), activations_(activations), b_(b) {}

  // `x` is [time, batch, input], and `is_within` says for each place whether its sequence reaches it. Gives the states
  // of all times, the last state, and for an LSTM the last cell.
  Exprs Run(Expr x, Expr is_within) {
    const Expr shape = Concatenate({x.Shape({1}), x.Operand(Sizes{hidden_})});
    Exprs firsts;
    for (int operand = kInitialState; operand <= (node_.Is<ops::LSTM>() ? kInitialCell : kInitialState); ++operand) {
      const Expr given = Own(operand, op_.layout ? 1 : 0);
      firsts.push_back(given ? given.Apply(ops::Reshape{.allowzero = true}, shape) : x.Filled(shape, 0));
    }
    const Expr weights = Own(kR).Apply(ops::Transpose{{1, 0}}), bias = Own(kBias);
    const int64_t gates = weights.dims()[1].is_static() ? weights.dims()[1].value() / hidden_ : 0;
    // What comes from the input is one product for all times.
    Expr inputs = x.Apply(ops::MatMul{}, Own(kW).Apply(ops::Transpose{{1, 0}}));
    if (bias) inputs = inputs + Gates(bias, 0, gates);

    NodeSpec scan{.op = ops::Scan{}};
    Graph& body = *scan.bodies.emplace_back(Graph::NewBody());
    Builder inner(body);
    const auto take = [&](Values& list, Expr outer, int dropped_axes = 0) {
      if (!outer) return outer;
      list.push_back(outer.value());
      return Expr(inner,
                  body.AddInput("", {outer.dtype(), Dims(outer.dims().begin() + dropped_axes, outer.dims().end())}));
    };
    Exprs states;
    for (const Expr& first : firsts) states.push_back(take(scan.operands, first));
    const Expr input = take(scan.operands, inputs, 1), is_due = take(scan.operands, is_within, 1);
    weights_ = take(scan.captures, weights);
    bias_ = take(scan.captures, bias ? Gates(bias, gates, gates) : bias);
    peepholes_ = take(scan.captures, Own(kPeepholes));

    Values outputs;
    for (size_t i = 0; const Expr& next : Step(input, states))
      outputs.push_back((is_due ? Select(is_due, next, states[i++]) : next).value());
    outputs.push_back(outputs.front());
    // The gradient needs these, and would else run the loop again.
    for (const Expr& state : states) outputs.push_back(state.value());
    body.SetOutputs(outputs);

    const int64_t backward = index_ == 1 || op_.direction == ops::Recurrence::Direction::kReverse ? 1 : 0;
    ops::Scan op{.num_scan_inputs = is_due ? 2 : 1, .scan_output_directions = Sizes(1 + states.size(), 0)};
    op.scan_input_directions.assign(op.num_scan_inputs, backward);
    op.scan_output_directions[0] = backward;
    scan.op = op;
    scan.num_results = static_cast<int>(outputs.size());
    const Values results = b_.AddNode(std::move(scan));
    Exprs found = {{b_, results[states.size()]}};
    for (size_t i = 0; i < states.size(); ++i) found.emplace_back(b_, results[i]);
    return found;
  }

 private:
  // This direction's part of an operand.
  Expr Own(int operand, int64_t axis = 0) const {
    const Expr all(b_, node_.operand(operand));
    return all ? all.Apply(ops::Gather{axis}, Expr(b_, b_.Int(index_))) : all;
  }

  Expr Gates(Expr all, int64_t first, int64_t count = 1) const {
    return all.Apply(ops::Slice{}, Sizes{first * hidden_}, Sizes{(first + count) * hidden_}, Sizes{-1});
  }

  Exprs Apart(Expr all, int count) const {
    Builder& b = all.builder();
    Exprs parts;
    for (Value* part : b.AddNode({ops::Split{1}, {all.value(), b.Ints(Sizes(count, hidden_))}, count}))
      parts.emplace_back(b, part);
    return parts;
  }

  Expr Open(int activation, Expr gate) const {
    return Activated(activations_[activation], op_.clip ? gate.Apply(ops::Clip{}, -*op_.clip, *op_.clip) : gate);
  }

  static Expr Product(Expr state, Expr weights, Expr bias) {
    const Expr product = state.Apply(ops::MatMul{}, weights);
    return bias ? product + bias : product;
  }

  Exprs Step(Expr input, const Exprs& states) const {
    const Expr carried = Product(states[0], weights_, bias_);
    if (const auto* gru = node_.As<ops::GRU>()) {
      const Exprs from_input = Apart(input, 3), from_state = Apart(carried, 3);
      const Expr kept = Open(0, from_input[0] + from_state[0]), reset = Open(0, from_input[1] + from_state[1]);
      const Expr old = gru->linear_before_reset
                           ? reset * from_state[2]
                           : Product(reset * states[0], Gates(weights_, 2), bias_ ? Gates(bias_, 2) : bias_);
      return {(1 - kept) * Open(1, from_input[2] + old) + kept * states[0]};
    }
    const auto* lstm = node_.As<ops::LSTM>();
    if (!lstm) return {Open(0, input + carried)};
    const Exprs gates = Apart(input + carried, 4);
    const auto open = [&](int gate, Expr cell) {
      return Open(0, peepholes_ ? gates[gate] + Gates(peepholes_, gate) * cell : gates[gate]);
    };
    const Expr let_in = open(0, states[1]);
    const Expr kept = (lstm->input_forget ? 1 - let_in : open(2, states[1])) * states[1];
    const Expr cell = kept + let_in * Open(1, gates[3]);
    const Expr let_out = open(1, cell);
    return {let_out * Activated(activations_[2], cell), cell};
  }

  const Node& node_;
  const ops::Recurrence& op_;
  int index_;
  absl::Span<const ops::GateActivation> activations_;
  Builder& b_;
  int64_t hidden_ = op_.hidden_size.value_or(0);
  // Within the body.
  Expr weights_, bias_, peepholes_;
};

}  // namespace

absl::StatusOr<Values> RecurrenceAsScans(const Node& node, Builder& builder) {
  const ops::Recurrence& op = RecurrenceOf(node);
  const auto is_ranked = [](const Value* value) { return !value || value->type().is_ranked(); };
  if (!std::ranges::all_of(node.operands(), is_ranked)) return Unsupported("an operand is no tensor of known rank");
  if (op.hidden_size.value_or(0) < 1 || !node.operand(kR)->type().is_static())
    return Unsupported("the size of its state is not known");
  ABSL_ASSIGN_OR_RETURN(const std::vector<ops::GateActivation> activations, ops::GateActivationsOf(node));

  Expr x(builder, node.operand(kX)), is_within, has_elements;
  if (op.layout) x = x.Apply(ops::Transpose{{1, 0, 2}});
  if (node.operand(kLengths)) {
    const Expr lengths = Expr(builder, node.operand(kLengths)).CastTo(DType::kInt64).Unsqueezed({1});
    is_within = x.Places(0).Along(0, 3) < lengths;
    has_elements = lengths > 0;
    // Padding may hold anything.
    x = Select(is_within, x, 0);
  }
  std::vector<Exprs> parts(node.num_results());
  const size_t each = activations.size() / op.num_directions();
  for (int index = 0; index < op.num_directions(); ++index) {
    const auto own = absl::MakeSpan(activations).subspan(index * each, each);
    const Exprs results = Direction(node, index, own, builder).Run(x, is_within);
    ABSL_RETURN_IF_ERROR(builder.status());
    for (size_t i = 0; i < std::min(parts.size(), results.size()); ++i) {
      const Expr result = is_within ? Select(i == 0 ? is_within : has_elements, results[i], 0) : results[i];
      parts[i].push_back(result.Unsqueezed({i == 0 ? 1 : 0}));
    }
  }
  Values results;
  for (const Exprs& directions : parts) {
    const bool has_time = results.empty();
    const Expr joined = Concatenate(directions, has_time ? 1 : 0);
    results.push_back(
        (op.layout ? joined.Apply(ops::Transpose{has_time ? Sizes{2, 0, 1, 3} : Sizes{1, 0, 2}}) : joined).value());
  }
  ABSL_RETURN_IF_ERROR(builder.status());
  return results;
}

}  // namespace graphopt::autodiff
