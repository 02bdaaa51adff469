#include "passes/surgery/batch/lifting.h"

#include <algorithm>

#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/placement.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/expr.h"
#include "ir/ops/common/resolved.h"
#include "passes/surgery/batch/lanes.h"

namespace graphopt::batch {
namespace {

Value* InRank(Builder& b, Value* x, int64_t rank) {
  return Expr(b, x).Unsqueezed(AllAxes(rank - x->type().rank())).value();
}

Value* OneAbove(Builder& b, Value* x) { return InRank(b, x, x->type().rank() + 1); }

Value* NextAxes(Builder& b, Sizes axes) {
  for (int64_t& axis : axes) ++axis;
  return b.Ints(axes);
}

Values Lowered(Builder& b, const Operator& op, Values operands, int num_results, int64_t axis = 0) {
  Values results = b.AddNode({op, std::move(operands), num_results});
  for (Value*& result : results) result = b.Add(ops::Squeeze{}, result, b.Ints({axis}));
  return results;
}

Values LiftGather(const Node& node, int64_t axis, const std::vector<bool>& varies, Builder& b) {
  const Expr data(b, node.operand(0)), indices(b, node.operand(1));
  if (!varies[1]) return Lowered(b, ops::Gather{axis + 1}, {OneAbove(b, data.value()), indices.value()}, 1);
  if (!varies[0]) return Lowered(b, node.op(), {data.value(), OneAbove(b, indices.value())}, 1, axis);
  // Each sample has indices into its own data, which GatherND can say of the first axis.
  Sizes forth = AllAxes(data.rank()), back = AllAxes(node.result()->type().rank());
  std::rotate(forth.begin(), forth.begin() + axis, forth.begin() + axis + 1);
  std::rotate(back.begin(), back.begin() + indices.rank(), back.begin() + indices.rank() + axis);
  const Values operands = {data.Apply(ops::Transpose{forth}).Unsqueezed({0}).value(),
                           indices.CastTo(DType::kInt64).Unsqueezed({0, -1}).value()};
  Value* gathered = Lowered(b, ops::GatherND{1}, operands, 1).front();
  return {axis == 0 ? gathered : b.Add(ops::Transpose{back}, gathered)};
}

Values LiftProduct(const Node& node, const std::vector<bool>& varies, Builder& b) {
  Values factors = node.CopyOperands();
  const auto [left, right] = std::pair(factors[0]->type().rank(), factors[1]->type().rank());
  Sizes dropped = {0};
  if (left == 1) factors[0] = OneAbove(b, factors[0]), dropped.push_back(-2);
  if (right == 1) factors[1] = b.Add(ops::Unsqueeze{}, factors[1], b.Ints({1})), dropped.push_back(-1);
  for (const int i : {0, 1}) {
    if (varies[i]) factors[i] = InRank(b, factors[i], std::max({left, right, 2}) + 1);
  }
  return {b.Add(ops::Squeeze{}, b.Add(ops::MatMul{}, factors), b.Ints(dropped))};
}

Values LiftAlongAxis(const Node& node, int64_t axis, Builder& b) {
  Attributes attributes = node.op().attributes();
  std::erase_if(attributes, [](const Attribute& attribute) { return attribute.name == "axis"; });
  attributes.push_back({"axis", axis + 1});
  const absl::StatusOr<Operator> op =
      node.Is<ops::Opaque>() ? Unsupported("it has no struct") : Operator::FromAttributes(node.op().def(), attributes);
  if (!op.ok()) return {};
  Values operands = node.CopyOperands();
  const bool lifts_all = node.Is<ops::Concat, ops::GatherElements, ops::ScatterElements>();
  for (Value*& operand : absl::MakeSpan(operands).first(lifts_all ? operands.size() : 1))
    operand = OneAbove(b, operand);
  return Lowered(b, *op, std::move(operands), node.num_results());
}

// These name their axes in an operand.
Values LiftListedAxes(const Node& node, Builder& b) {
  const int rank = node.operand(0)->type().rank();
  std::optional<Sizes> axes;
  int position = 1;
  if (const std::optional<ops::Reduction> reduction = ops::ResolveReduction(node)) axes = reduction->axes;
  if (node.Is<ops::Slice, ops::Pad>()) {
    position = 3;
    axes =
        node.Is<ops::Slice>() ? SlicedAxes(node) : (node.operand(3) ? KnownAxes(node.operand(3), rank) : AllAxes(rank));
  }
  const bool accumulates = node.op().name() == "CumSum" || node.op().name() == "CumProd";
  if (accumulates) axes = KnownAxes(node.operand(1), rank);
  if (!axes || axes->empty()) return {};
  Values operands = node.CopyOperands(position + 1);
  operands[0] = OneAbove(b, operands[0]);
  operands[position] = accumulates ? b.Int(axes->front() + 1) : NextAxes(b, *axes);
  if (node.Is<ops::Slice>()) operands[position] = Expr(b, operands[position]).CastTo(operands[1]->type().dtype).value();
  return Lowered(b, node.op(), std::move(operands), 1);
}

}  // namespace

Values BuildLifted(const Node& node, const std::vector<bool>& varies, Builder& b) {
  Values operands = node.CopyOperands();
  if (!node.operand(0)) return {};
  if (IsBroadcasting(node) || node.Is<ops::Expand>()) {
    for (int i = 0; i < (node.Is<ops::Expand>() ? 1 : node.num_operands()); ++i) {
      if (varies[i]) operands[i] = InRank(b, operands[i], node.result()->type().rank() + 1);
    }
    return Lowered(b, node.op(), std::move(operands), node.num_results());
  }
  if (node.Is<ops::Tile>())
    return Lowered(b, node.op(), {OneAbove(b, operands[0]), b.Add(ops::Concat{}, b.Ints({1}), operands[1])}, 1);
  if (node.Is<ops::Trilu>()) return operands[0] = OneAbove(b, operands[0]), Lowered(b, node.op(), operands, 1);
  if (node.Is<ops::MatMul>()) return LiftProduct(node, varies, b);
  if (const auto* gather = node.As<ops::Gather>()) return LiftGather(node, gather->axis, varies, b);
  if (node.Is<ops::GatherND>() && varies[1]) {
    const ops::GatherND op{node.As<ops::GatherND>()->batch_dims + 1};
    return Lowered(b, op, {OneAbove(b, operands[0]), OneAbove(b, operands[1])}, 1);
  }
  if (node.Is<ops::GatherND, ops::ScatterND>()) {
    for (size_t i = 0; i < operands.size(); i += 2) operands[i] = b.Add(ops::Unsqueeze{}, operands[i], b.Ints({-1}));
    return Lowered(b, node.op(), std::move(operands), 1, -1);
  }
  const std::optional<int64_t> axis = WorkingAxis(node);
  return axis ? LiftAlongAxis(node, *axis, b) : LiftListedAxes(node, b);
}

}  // namespace graphopt::batch
