// The gradient of a Scan is a Scan that goes through the trips backwards. Its body computes a trip again, from the
// values that the trip started with, and differentiates that.
#include <algorithm>

#include "graphopt/ir/ops/control_flow.h"
#include "passes/autodiff/gradient.h"

namespace graphopt::autodiff {
namespace {

int64_t EntryOf(const Sizes& list, int64_t index) { return index < std::ssize(list) ? list[index] : 0; }

int NumCarried(const Node& scan) {
  return scan.num_operands() - static_cast<int>(scan.As<ops::Scan>()->num_scan_inputs);
}

// For each carried value, what each trip started with, in the order of the trips.
Values Histories(const Node& node, Builder& b) {
  ops::Scan op = *node.As<ops::Scan>();
  const int carried = NumCarried(node);
  const Graph& body = node.body(0);
  Values found;
  for (const Value* input : body.inputs().first(carried)) {
    for (int i = carried; i < node.num_results(); ++i) {
      const bool is_plain =
          EntryOf(op.scan_output_axes, i - carried) == 0 && EntryOf(op.scan_output_directions, i - carried) == 0;
      if (body.outputs()[i] != input || !is_plain) continue;
      found.push_back(node.result(i));
      break;
    }
  }
  if (std::ssize(found) == carried) return found;

  op.scan_output_axes = op.scan_output_directions = {};
  NodeSpec again{op, node.CopyOperands(), 2 * carried, {}, {node.captures().begin(), node.captures().end()}};
  Graph& copy = *again.bodies.emplace_back(body.Clone());
  Values outputs(copy.outputs().begin(), copy.outputs().begin() + carried);
  outputs.insert(outputs.end(), copy.inputs().begin(), copy.inputs().begin() + carried);
  copy.SetOutputs(std::move(outputs));
  const Values results = b.AddNode(std::move(again));
  return {results.begin() + carried, results.end()};
}

class BackwardScan {
 public:
  explicit BackwardScan(const Site& site) : s_(site) {}

  Partials Build() && {
    const std::vector<int> carried = Indices(0, num_carried_, [&](int i) { return IsFloat(TypeOf(i).dtype); });
    const auto is_wanted = [&](int i) { return s_.wants[i]; };
    const std::vector<int> scanned = Indices(num_carried_, node_.num_operands(), is_wanted);
    const std::vector<int> captured = Indices(node_.num_operands(), num_arguments_, is_wanted);

    // It carries the gradients of what was carried, and the sums for what was captured.
    std::vector<int> results = carried;
    Values seeds;
    for (const int i : carried) {
      const bool has_gradient = i < node_.num_results() && s_.gradients[i];
      const Expr last(b_, i < node_.num_results() ? node_.result(i) : node_.operand(i));
      seeds.push_back(Take(has_gradient ? s_.gradients[i] : last.Filled(last.Shape(), 0), TypeOf(i)));
    }
    Values sums;
    for (const int i : captured) sums.push_back(Take(s_.operand(i).Filled(s_.operand(i).Shape(), 0), TypeOf(i)));

    Values arguments;
    for (Value* history : Histories(node_, b_))
      arguments.push_back(TakeSlices({b_, history}, TypeOf(static_cast<int>(arguments.size())), 0, 0));
    for (int i = 0; i < op_.num_scan_inputs; ++i) {
      arguments.push_back(TakeSlices(s_.operand(num_carried_ + i), TypeOf(num_carried_ + i),
                                     EntryOf(op_.scan_input_axes, i), EntryOf(op_.scan_input_directions, i)));
    }
    for (const int i : Indices(num_carried_, node_.num_results(), [&](int one) { return bool{s_.gradients[one]}; })) {
      results.push_back(i);
      seeds.push_back(TakeSlices(s_.gradients[i], forward_.outputs()[i]->type(),
                                 EntryOf(op_.scan_output_axes, i - num_carried_),
                                 EntryOf(op_.scan_output_directions, i - num_carried_)));
    }
    for (int i = node_.num_operands(); i < num_arguments_; ++i) arguments.push_back(Capture(i));

    std::vector<int> wanted = carried;
    for (const auto* more : {&captured, &scanned}) wanted.insert(wanted.end(), more->begin(), more->end());
    const Values outputs = inner_.Inline(forward_, arguments);
    if (!inner_.status().ok()) return inner_.status();
    absl::StatusOr<Values> gradients = PullBack(body_, Pick(outputs, results), seeds, Pick(arguments, wanted));
    if (!gradients.ok()) return gradients.status();
    for (size_t at = carried.size(); Value* sum : sums) {
      Value*& gradient = (*gradients)[at++];
      gradient = inner_.Add(ops::Add{}, sum, gradient);
    }
    body_.SetOutputs(*gradients);
    for (const int i : scanned) {
      backward_.scan_output_axes.push_back(EntryOf(op_.scan_input_axes, i - num_carried_));
      backward_.scan_output_directions.push_back(1 - EntryOf(op_.scan_input_directions, i - num_carried_));
    }

    spec_.op = backward_;
    spec_.num_results = static_cast<int>(wanted.size());
    std::vector<Expr> partials(num_arguments_);
    for (size_t i = 0; Value* result : b_.AddNode(std::move(spec_))) partials[wanted[i++]] = {b_, result};
    return partials;
  }

 private:
  static std::vector<int> Indices(int first, int end, absl::FunctionRef<bool(int)> holds) {
    std::vector<int> indices;
    for (int i = first; i < end; ++i) {
      if (holds(i)) indices.push_back(i);
    }
    return indices;
  }

  static Values Pick(const Values& values, const std::vector<int>& indices) {
    Values picked;
    for (const int index : indices) picked.push_back(values[index]);
    return picked;
  }

  // Of the forward body's input.
  const Type& TypeOf(int argument) const { return forward_.inputs()[argument]->type(); }

  // These add an operand, and give the input that stands for it in the body.
  Value* Take(Expr operand, const Type& type) {
    spec_.operands.push_back(operand.value());
    return body_.AddInput("", {type.dtype, type.shape});
  }
  Value* TakeSlices(Expr operand, const Type& type, int64_t axis, int64_t forward_direction) {
    ++backward_.num_scan_inputs;
    backward_.scan_input_axes.push_back(axis);
    backward_.scan_input_directions.push_back(1 - forward_direction);
    return Take(operand, type);
  }
  // A body sees through its captures only once it has a node, and the formulas of gradients need some constants.
  Value* Capture(int argument) {
    Value* outer = s_.operand(argument).value();
    if (outer->constant() && !s_.wants[argument] && outer->constant()->num_elements() <= Type::kMaxContents)
      return inner_.Constant(*outer->constant());
    spec_.captures.push_back(outer);
    return body_.AddInput("", outer->type());
  }

  const Site& s_;
  const Node& node_ = s_.node;
  const ops::Scan& op_ = s_.attrs<ops::Scan>();
  const Graph& forward_ = node_.body(0);
  int num_carried_ = NumCarried(node_);
  int num_arguments_ = static_cast<int>(node_.operands_and_captures().size());
  Builder& b_ = s_.x.builder();
  ops::Scan backward_{.num_scan_inputs = 0};
  NodeSpec spec_{.op = backward_};
  Graph& body_ = *spec_.bodies.emplace_back(Graph::NewBody());
  Builder inner_{body_};
};

Partials Scan(const Site& s) {
  const auto is_ranked = [](const Value* value) { return value->type().is_ranked(); };
  if (!std::ranges::all_of(s.node.body(0).inputs(), is_ranked))
    return Unsupported("a value changes its rank from trip to trip");
  return BackwardScan(s).Build();
}

}  // namespace

Gradients LoopGradients() { return {{.op = kOf<ops::Scan>, .formula = Scan, .takes_all_gradients = true}}; }

}  // namespace graphopt::autodiff
