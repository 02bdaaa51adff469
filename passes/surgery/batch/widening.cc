// Each node is copied to work along one of its lanes. For an old batch of 1 that always means the same for each sample,
// so the samples may be moved to another axis, and a node without a lane may be given one.
#include "passes/surgery/batch/widening.h"

#include <algorithm>

#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/support/hash_map.h"
#include "passes/surgery/batch/joined.h"
#include "passes/surgery/batch/lanes.h"
#include "passes/surgery/batch/lifting.h"
#include "passes/surgery/operation.h"
#include "passes/surgery/opset.h"

namespace graphopt::batch {
namespace {

class Widener {
 public:
  Widener(Graph& old, Graph& wide, const std::map<int, Dim>& inputs, int64_t old_count)
      : old_(&old), wide_(&wide), b_(wide) {
    for (const Value* input : old.inputs()) {
      Type type = input->type();
      const auto found = inputs.find(input->index());
      if (found != inputs.end()) type.shape->front() = found->second;
      const Expr value(b_, wide.AddInput(input->name(), std::move(type)));
      values_[input] = {input, value, found == inputs.end() ? std::nullopt : std::optional(0)};
    }
    joiner_.emplace(Expr(b_, wide.inputs()[inputs.begin()->first]).Shape({0}), old_count);
  }

  absl::StatusOr<Values> Run() {
    for (Node& node : old_->nodes()) {
      const std::string subject = node.Describe();
      if (Follow(node, kMostRewrites) && b_.status().ok()) continue;
      return Invalid("the batch cannot be made dynamic, since its samples would mix in ", subject,
                     "; export the model with a dynamic axis");
    }
    Values outputs;
    for (const Value* output : old_->outputs()) {
      const std::optional<Expr> value = AsOutput(values_.at(output));
      if (!value) {
        return Invalid("the batch cannot be made dynamic, since its samples would run together in output ",
                       Quoted(old_->output_names()[outputs.size()]), "; export the model with a dynamic axis");
      }
      outputs.push_back(value->value());
    }
    ABSL_RETURN_IF_ERROR(b_.status());
    return outputs;
  }

 private:
  // Of a node, and then of the nodes that stand for it.
  static constexpr int kMostRewrites = 3;

  // On the first axis if that had the batch's size, and else on another that had.
  std::optional<Expr> AsOutput(const Joined& x) const {
    if (!x.axis) return x.value;
    const Dims& dims = x.old_dims();
    const Dim count = joiner_->old_count();
    if (dims.empty()) return std::nullopt;
    if (dims[*x.axis] == count && (dims[0] != count || count != 1)) return x.value;
    const int64_t axis = std::ranges::find(dims, count) - dims.begin();
    if (axis < std::ssize(dims) && count == 1) return joiner_->Along(x, axis);
    return x.axis == 0 ? std::optional(x.value) : std::nullopt;
  }

  bool Follow(Node& node, int rewrites_left) {
    std::vector<bool> varies;
    for (const Value* operand : node.operands_and_captures()) varies.push_back(operand && values_.at(operand).axis);
    if (std::ranges::count(varies, true) == 0) return Copy(node, Lane{{}, {Lane::kShared}});
    const auto is_ranked = [](const Value* value) { return !value || value->type().is_ranked(); };
    if (node.num_bodies() > 0 || !std::ranges::all_of(node.operands(), is_ranked) ||
        !std::ranges::all_of(node.results(), is_ranked)) {
      return false;
    }
    if (node.Is<ops::Shape, ops::Size>()) return FollowSizes(node), true;
    if (node.op().Has(kReshapes)) return std::ranges::count(varies, true) == 1 && varies[0] && FollowReshape(node);
    if (const std::optional<Lane> lane = BestLane(node, varies)) return Copy(node, *lane);
    return rewrites_left > 0 && Rewrite(node, varies, rewrites_left - 1);
  }

  void FollowSizes(const Node& node) {
    const Expr shape = joiner_->OldShape(values_.at(node.operand(0)));
    Expr result = shape.Operand(1);
    if (const auto* op = node.As<ops::Shape>()) {
      result = shape.Apply(ops::Slice{}, Sizes{op->start}, Sizes{op->end.value_or(INT64_MAX)});
    } else {
      for (int axis = 0; axis < node.operand(0)->type().rank(); ++axis)
        result = result * shape.Apply(ops::Gather{}, shape.Operand(axis));
    }
    values_[node.result()] = {node.result(), result};
  }

  bool FollowReshape(const Node& node) {
    const Expr target = node.Is<ops::Reshape>() ? values_.at(node.operand(1)).value : Expr();
    const std::optional<Joined> result = joiner_->Reshaped(node, values_.at(node.operand(0)), target);
    if (result) Record(*result);
    return result.has_value();
  }

  // The one that moves the fewest operands.
  std::optional<Lane> BestLane(const Node& node, const std::vector<bool>& varies) const {
    constexpr int kImpossible = 1000;
    const bool is_free = joiner_->old_count() == 1;
    const auto cost_of = [&](const Lane& lane) {
      int cost = 0;
      for (int i = 0; i < node.num_operands(); ++i) {
        const int64_t axis = lane.AxisOf(i);
        if (varies[i] && values_.at(node.operand(i)).axis != axis) cost += is_free && axis >= 0 ? 1 : kImpossible;
        // A lifted node needs no repeats.
        if (!varies[i] && axis >= 0 && is_free && IsBroadcasting(node)) cost += kImpossible;
      }
      return cost;
    };
    const std::vector<Lane> lanes = LanesOf(node, varies);
    const auto best = std::ranges::min_element(lanes, {}, cost_of);
    return best != lanes.end() && cost_of(*best) < kImpossible ? std::optional(*best) : std::nullopt;
  }

  bool Copy(const Node& node, const Lane& lane) {
    // All samples would get the same draw.
    if (lane.operands.empty() && !node.IsDeterministic() && !node.Is<ops::Opaque>()) return false;
    Values operands;
    for (const Value* operand : node.operands_and_captures()) {
      const int64_t axis = lane.AxisOf(operands.size());
      std::optional<Expr> value = Expr();
      if (operand) value = axis < 0 ? values_.at(operand).value : joiner_->Along(values_.at(operand), axis);
      if (!value) return false;
      operands.push_back(value->value());
    }
    if (lane.size_entry) {
      const auto [index, position, broadcasts] = *lane.size_entry;
      const Expr shape(b_, operands[index]);
      const Expr entry = broadcasts ? shape.Operand(Sizes{1}) : Expr(b_, operands[0]).Shape({lane.operands[0]});
      operands[index] = WithEntry(shape, INT64_MAX, position, entry).value();
    }
    const Values results = b_.Copy(node, operands);
    for (const Value* old : node.results()) {
      const int64_t axis = lane.results[std::min<size_t>(old->index(), lane.results.size() - 1)];
      Record({old, {b_, results[old->index()]}, axis < 0 ? std::nullopt : std::optional(axis)});
    }
    return true;
  }

  void Record(const Joined& result) {
    Value* value = result.value.value();
    if (value->name().empty()) wide_->SetName(value, result.old->name());
    values_[result.old] = result;
  }

  // Replaces the node in the old graph, and follows what stands for it.
  bool Rewrite(Node& node, const std::vector<bool>& varies, int rewrites_left) {
    Builder builder(*old_, &node);
    Values results = joiner_->old_count() == 1 ? BuildLifted(node, varies, builder) : Values{};
    if (results.empty()) results = Decompose(node, builder).value_or(Values{});
    const auto is_ours = [](const Node* part) { return part->op().domain() == "graphopt"; };
    if (results.empty() || !builder.status().ok() || std::ranges::any_of(builder.added(), is_ours)) return false;
    ReplaceNode(*old_, node, results);
    return std::ranges::all_of(builder.added(), [&](Node* part) { return Follow(*part, rewrites_left); });
  }

  Graph* old_;
  Graph* wide_;
  Builder b_;
  std::optional<Joiner> joiner_;
  HashMap<const Value*, Joined> values_;
};

}  // namespace
}  // namespace graphopt::batch

namespace graphopt {

absl::Status WidenBatch(Model& model, const std::map<int, Dim>& inputs, int64_t old_count) {
  ABSL_RETURN_IF_ERROR(RemoveUnusedNodes(model));
  auto wide = std::make_unique<Graph>();
  ABSL_ASSIGN_OR_RETURN(Values outputs, batch::Widener(*model.graph, *wide, inputs, old_count).Run());
  wide->SetOutputs(std::move(outputs), model.graph->output_names());
  model.graph = std::move(wide);
  return RebuildForOpset(model, model.opset);
}

}  // namespace graphopt
