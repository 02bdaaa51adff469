// Rules that leave it to broadcasting to repeat elements, so that the repeats are never stored.
#include <algorithm>

#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/recurrent.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/passes/rule.h"
#include "ir/ops/common/strided.h"

namespace graphopt {
namespace {

using ops::ConstantOfShape, ops::Expand;

// The dims of the smaller tensor that `value` is a broadcast of.
std::optional<Dims> DimsBeforeBroadcast(const Value* value) {
  const Node* node = value ? value->producer() : nullptr;
  if (!node || !node->Is<Expand, ConstantOfShape, ops::Tile>() || !value->type().is_ranked()) return std::nullopt;
  if (node->Is<ConstantOfShape>()) return Dims{};
  const Type& source = node->operand(0)->type();
  for (int axis = 0; source.is_ranked() && node->Is<ops::Tile>() && axis < source.rank(); ++axis) {
    if (source.dim(axis) != 1 && source.dim(axis) != value->type().dim(axis)) return std::nullopt;
  }
  return source.shape;
}

Value* BeforeBroadcast(const Value* value, Builder& b) {
  const auto* fill = value->ProducedBy<ConstantOfShape>();
  return fill ? b.Constant(fill->value.Reshaped({})) : value->producer()->operand(0);
}

// Whether the node's result has the shape that all of its operands broadcast to.
bool Broadcasts(const Value& value) {
  const Node& node = *value.producer();
  return node.op().Has(kElementwise) && !node.op().Has(kQuantizes) && !node.Is<ops::PRelu>() &&
         node.num_results() == 1 && value.type().is_ranked() &&
         std::ranges::any_of(node.operands(),
                             [](const Value* operand) { return DimsBeforeBroadcast(operand).has_value(); });
}

// Whether the result keeps its shape when operand `index` has the shape `dims`.
bool KeepsShape(const Node& node, int index, Dims dims) {
  for (int i = 0; i < node.num_operands(); ++i) {
    if (i == index || !node.operand(i)) continue;
    if (!node.operand(i)->type().is_ranked()) return false;
    dims = BroadcastDims(dims, node.operand(i)->type().dims()).value_or(Dims{Dim::Unknown()});
  }
  return dims == node.result()->type().dims();
}

Rule BroadcastLater() {
  return {"broadcast-later", "An elementwise op needs no operand expanded: it broadcasts, or its result is expanded.",
          Any().Where(Broadcasts, "be an elementwise op with an expanded operand"),
          [](const Match& m, Builder& b) -> Rewrite {
            const Node& node = m.root();
            const auto on_smaller = [&](int index) {
              Values operands = node.CopyOperands();
              operands[index] = BeforeBroadcast(operands[index], b);
              return b.Add(node.op(), operands);
            };
            for (int i = 0; i < node.num_operands(); ++i) {
              const std::optional<Dims> dims = DimsBeforeBroadcast(node.operand(i));
              if (dims && KeepsShape(node, i, *dims)) return on_smaller(i);
            }
            for (int i = 0; i < (node.Is<ops::Clip>() ? 1 : node.num_operands()); ++i) {
              const Value* operand = node.operand(i);
              if (!DimsBeforeBroadcast(operand) || operand->num_uses() > 1 || operand->ProducedBy<ops::Tile>())
                continue;
              return b.Add(Expand{}, on_smaller(i), operand->producer()->operands().back());
            }
            return Refuse("the expanded operand gives the result its shape, and cannot be expanded later");
          }};
}

Rule MergeExpands() {
  const Pattern inner = Op<Expand, ConstantOfShape, ops::Tile>(), target = Any(),
                outer = Op<Expand>(inner, target).Ranked();
  return {"merge-expands", "An Expand that reaches its shape in one step needs no other before it.", outer,
          [=](const Match& m, Builder& b) -> Rewrite {
            if (!DimsBeforeBroadcast(m[inner])) return Refuse("the operand is no broadcast");
            Value* merged = b.Add(Expand{}, BeforeBroadcast(m[inner], b), m[target]);
            if (merged->type().shape != m.type(outer).shape) return Refuse("the first step adds to the shape");
            return merged;
          }};
}

Rule FixExpandTarget() {
  const Pattern x = Any().Ranked();
  const auto is_symbolic = [](const Value& value) { return !value.constant() && value.type().contents; };
  const Pattern target = Any().Where(is_symbolic, "be a symbolic shape");
  return {"fix-expand-target", "An Expand keeps the dims of its data, so they need not be computed.",
          Op<Expand>(x, target), [=](const Match& m, Builder& b) -> Rewrite {
            Dims entries = *m.type(target).contents;
            for (int back = 1; back <= std::min<int64_t>(std::ssize(entries), m.type(x).rank()); ++back) {
              if (entries.end()[-back] == m.type(x).dim(-back)) entries.end()[-back] = 1;
            }
            const std::optional<Sizes> fixed = ToSizes(entries);
            if (!fixed) return Refuse("it expands to a size that is only known at run time");
            return b.Add(Expand{}, m[x], b.Ints(*fixed));
          }};
}

// Whether every element is +0.
bool IsZeros(const Value* value) {
  const Node* node = value->producer();
  for (; node && node->op().Has(kReshapes | kMovesFirstOperand); node = value->producer()) value = node->operand(0);
  const auto* fill = value->ProducedBy<ConstantOfShape>();
  const Tensor* tensor = fill ? &fill->value : value->constant();
  return tensor && tensor->UniformValue() == 0.0;
}

Rule RemoveZeroState() {
  constexpr int kFirstState = 5;
  return {"remove-zero-state", "A recurrent op starts from zeros anyway.", Op<ops::LSTM, ops::GRU, ops::RNN>(),
          [](const Match& m, Builder& b) -> Rewrite {
            Values operands = m.root().CopyOperands();
            for (const int state : {kFirstState, kFirstState + 1}) {
              if (m.root().operand(state) && IsZeros(operands[state])) operands[state] = nullptr;
            }
            if (std::ranges::equal(operands, m.root().operands())) return Refuse("no initial state is all zeros");
            int num_results = m.root().num_results();
            while (m.root().result(num_results - 1)->num_uses() == 0) --num_results;
            return b.AddNode({m.root().op(), operands, num_results});
          }};
}

}  // namespace

Rules BroadcastRules() { return {FixExpandTarget(), MergeExpands(), BroadcastLater(), RemoveZeroState()}; }

}  // namespace graphopt
