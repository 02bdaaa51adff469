// Rules that recognise rotary position embedding.
#include "passes/rules/layers/rotary.h"

#include <algorithm>

#include "graphopt/ir/ops/attention.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/passes/rule.h"
#include "ir/ops/common/resolved.h"
#include "passes/rules/arithmetic.h"

namespace graphopt {
namespace {

using ops::Add;
using ops::Concat;
using ops::Mul;
using ops::Slice;
using ops::Split;

// How many nodes may lie between a table and the place where its halves are made.
constexpr int kMostStepsToTable = 8;

// Whether `part` is half `index` of the last axis of the heads `x`. If x is a slice, it may be cut from x's own data.
bool IsHalf(const Value& part, const Value& x, int index) {
  const Node& node = *part.producer();
  Dims dims = x.type().dims();
  if (!dims.back().is_static() || dims.back() == 0 || dims.back().value() % 2 != 0) return false;
  dims.back() = dims.back().value() / 2;
  if (part.type().dims() != dims) return false;
  if (node.Is<Split>()) return node.operand(0) == &x && node.num_results() == 2 && part.index() == index;

  std::optional<std::vector<ops::AxisSlice>> whole;
  if (node.operand(0) == &x) {
    whole.emplace(dims.size());
  } else if (x.ProducedBy<Slice>() && x.producer()->operand(0) == node.operand(0)) {
    whole = ops::ResolveSlice(*x.producer());
  }
  const std::optional<std::vector<ops::AxisSlice>> half = ops::ResolveSlice(node);
  if (!whole || !half) return false;
  whole->back().start = whole->back().start + dims.back() * index;
  return std::ranges::equal(*whole, *half, [](const ops::AxisSlice& a, const ops::AxisSlice& b) {
    return a.start == b.start && a.step == 1 && b.step == 1;
  });
}

bool HasEqualHalves(const Tensor& table, int64_t half) {
  const std::vector<double> values = table.ToDoubles();
  for (auto row = values.begin(); row != values.end(); row += 2 * half) {
    if (!std::equal(row, row + half, row + half)) return false;
  }
  return true;
}

// Whether `node` does the same to both halves of its first operand's last axis, and would to one half alone.
bool TreatsHalvesAlike(const Node& node) {
  const Type& data = node.operand(0)->type();
  if (node.op().Has(kElementwise)) {
    return std::ranges::all_of(node.operands().subspan(1),
                               [](const Value* other) { return !other || BroadcastsTo(other->type(), Type{}); });
  }
  if (const auto* gather = node.As<ops::Gather>()) return gather->axis != data.rank() - 1;
  if (node.Is<Slice>()) {
    const std::optional<std::vector<ops::AxisSlice>> slices = ops::ResolveSlice(node);
    return slices && slices->back().step == 1;
  }
  return node.Is<ops::Unsqueeze, ops::Squeeze, ops::Reshape>();
}

// The first half of the last axis of `table`, or null unless the second half is known to be the same.
Value* FirstOfEqualHalves(Value* table, Builder& b) {
  const int64_t half = table->type().dim(-1).value() / 2;
  if (table->constant()) {
    if (!HasEqualHalves(*table->constant(), half)) return nullptr;
    return b.Add(Slice{}, table, b.Ints({0}), b.Ints({half}), b.Ints({-1}));
  }
  const auto* concat = table->ProducedBy<Concat>();
  if (!concat || concat->axis != table->type().rank() - 1) return nullptr;
  const auto parts = table->producer()->operands();
  return parts.size() == 2 && parts[0] == parts[1] ? parts[0] : nullptr;
}

bool IsSameAlong(const Type& table, int axis) { return table.rank() < -axis || table.dim(axis) == 1; }

// To exactly [batch, sequence, pairs], from a table that is the same along `heads_axis`. `x` has its heads on axis 1.
Value* FitTable(Value* table, int heads_axis, Value* x, Builder& b) {
  if (table->type().rank() > -heads_axis) table = b.Add(ops::Squeeze{}, table, b.Ints({heads_axis}));
  const Dims& heads = x->type().dims();
  const Type& type = table->type();
  if (type.is_ranked() && type.rank() == 3 && type.dim(0) == heads[0] && type.dim(1) == heads[2]) return table;
  Value* shape = b.Add(Concat{0}, {b.Add(ops::Shape{0, 1}, x), b.Add(ops::Shape{2, 3}, x), b.Ints({1})});
  return b.Add(ops::Expand{}, table, shape);
}

Rule RecognizeRotaryEmbedding() {
  const auto part = [] { return Pattern::OfOps(Ops<Slice, Split>(), {}).Ranked(); };
  const auto joined = [](const Pattern& first, const Pattern& second) {
    const auto joins_halves = [](const Value& value) {
      return value.producer()->num_operands() == 2 && value.ProducedBy<Concat>()->axis == 3;
    };
    return Op<Concat>(first, second).Where(joins_halves, "join two halves of each head");
  };
  const Pattern whole = Any(), low = part(), high = part(), cos = Any().Ranked(), sin = Any().Ranked();
  const Pattern rotated = Op<Add>(Op<Mul>(whole, cos), Op<Mul>(joined(Op<ops::Neg>(high), low), sin).UsedOnce());
  const Pattern by_halves =
      joined(Op<ops::Sub>(Op<Mul>(low, cos), Op<Mul>(high, sin)), Op<Add>(Op<Mul>(low, sin), Op<Mul>(high, cos)));
  const Pattern root = OneOf({rotated, by_halves}).Ranked();
  return {"recognize-rotary-embedding", "x * cos + concat(-high half, low half) * sin is RotaryEmbedding.", root,
          [=](const Match& m, Builder& b) -> Rewrite {
            Value* x = m[whole] ? m[whole] : m.node(low).operand(0);
            const Type& type = x->type();
            if (!type.is_ranked() || type.rank() != 4) return Refuse("x is not heads of floats of at most 32 bits");
            if (!IsHalf(*m[low], *x, 0) || !IsHalf(*m[high], *x, 1)) return Refuse("the parts are not the halves of x");
            const auto angles_of = [&](Value* table) {
              return m[whole] ? HalfOfTable(table, type.dim(3).value() / 2, FirstOfEqualHalves, b) : table;
            };
            Value* cosines = angles_of(m[cos]);
            return BuildRotation({}, m.root(), x, cosines, angles_of(m[sin]), b);
          }};
}

}  // namespace

Value* HalfOfTable(Value* table, int64_t half, Value* (*halve)(Value*, Builder&), Builder& b, int distance) {
  const Type& type = table->type();
  if (!type.is_ranked() || type.rank() == 0 || type.dim(-1) != 2 * half || distance > kMostStepsToTable) return nullptr;
  if (Value* halved = halve(table, b)) return halved;
  const Node* node = table->producer();
  if (!node || node->num_operands() == 0 || !node->operand(0) || !node->operand(0)->type().is_ranked()) return nullptr;
  Values operands = node->CopyOperands();
  operands[0] = TreatsHalvesAlike(*node) ? HalfOfTable(operands[0], half, halve, b, distance + 1) : nullptr;
  if (!operands[0]) return nullptr;
  if (node->Is<ops::Reshape>()) operands[1] = b.Add(Concat{0}, b.Add(ops::Shape{0, -1}, table), b.Ints({half}));
  return b.Copy(*node, operands).front();
}

Rewrite BuildRotation(const ops::RotaryEmbedding& op, const Node& root, Value* x, Value* cosines, Value* sines,
                      Builder& b) {
  const Type& type = x->type();
  if (!IsFloat(type.dtype) || BitWidth(type.dtype) > 32) return Refuse("x is not heads of floats of at most 32 bits");
  if (root.result()->type().dims() != type.dims()) return Refuse("a table may enlarge x");
  for (const Value* table : {cosines, sines}) {
    if (!table || !table->type().is_ranked() || table->type().rank() == 0 || table->type().dim(-1) * 2 != type.dim(3))
      return Refuse("a table is not known to have one angle for each pair");
  }
  const auto shared_along = [&](int axis) {
    return IsSameAlong(cosines->type(), axis) && IsSameAlong(sines->type(), axis);
  };
  const int heads_axis = shared_along(-3) ? -3 : -2;
  if (!shared_along(heads_axis)) return Refuse("the tables are not the same for all heads");
  const auto arranged = [&](Value* heads) {
    return heads_axis == -3 ? heads : b.Add(ops::Transpose{{0, 2, 1, 3}}, heads);
  };
  Values operands = {arranged(x)};
  for (Value* table : {cosines, sines}) operands.push_back(FitTable(table, heads_axis, operands[0], b));
  return arranged(b.Add(op, operands));
}

Rules RotaryRules() { return {RecognizeRotaryEmbedding()}; }

}  // namespace graphopt
