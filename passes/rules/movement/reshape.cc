// Rules that spare a Reshape its shape arithmetic, or spare the Reshape.
#include <algorithm>

#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/passes/rule.h"
#include "passes/algebra/reshaping.h"
#include "passes/rewrite/savings.h"

namespace graphopt {
namespace {

using ops::Gemm, ops::MatMul, ops::Reshape;

constexpr size_t kMaxSteps = 8;

Rule FixReshapeTarget() {
  const Pattern x = Any().Ranked();
  const Pattern target = Any().Where([](const Value& value) { return !value.constant(); }, "be no constant");
  const Pattern reshape = Op<Reshape>(x, target).Ranked();
  return {"fix-reshape-target",
          "A Reshape copies dims with 0, and works out one with -1, so they need not be computed.", reshape,
          [=](const Match& m, Builder& b) -> Rewrite {
            const std::optional<Sizes> fixed =
                ConstantTarget(m.type(x).dims(), m.type(reshape).dims(), NonZeroDims(m.root()));
            if (!fixed) return Refuse("no constant gives ", ToString(m.type(reshape).dims()), " for all sizes");
            return b.Add(Reshape{}, m[x], b.Ints(*fixed));
          }};
}

bool HasElements(const Type& type) { return type.is_ranked() && Product(type.dims()).AtLeast(1) == Answer::kYes; }

bool MayHoldZeroAndWildcard(const Type& target) {
  const auto may_hold = [&](int64_t number) {
    return std::ranges::any_of(*target.contents, [&](const Dim& entry) { return entry.Equals(number) != Answer::kNo; });
  };
  return !target.contents || (may_hold(0) && may_hold(-1));
}

// For the targets that stay symbolic. An entry of 0 is all that depends on the shape of the data.
Rule MergeReshapes() {
  const Pattern x = Any(), inner = Op<Reshape, ops::Flatten, ops::Squeeze, ops::Unsqueeze>(x);
  const Pattern target = Any(), outer = Op<Reshape>(inner, target);
  return {"merge-reshapes", "A Reshape that copies no dim does not care for the shape of its data.", outer,
          [=](const Match& m, Builder& b) -> Rewrite {
            const auto merge = [&]() -> Rewrite {
              Value* merged = b.Add(m.root().op(), m[x], m[target]);
              if (b.status().ok() && !Contradict(merged->type(), m.type(outer))) return merged;
              return Refuse("one of the two fails whenever it runs");
            };
            if (m.attrs<Reshape>(outer).allowzero) {
              return MayHoldZeroAndWildcard(m.type(target)) && !HasElements(m.type(x))
                         ? Refuse("beside a 0, a -1 depends on the other dims of the data")
                         : merge();
            }
            if (!m.type(target).contents) return Refuse("the target is not known");
            const Dims& entries = *m.type(target).contents;
            const auto dim_of = [&](const Pattern& data, int axis) {
              return m.type(data).is_ranked() && axis < m.type(data).rank() ? m.type(data).dim(axis) : Dim::Unknown();
            };
            for (int axis = 0; axis < std::ssize(entries); ++axis) {
              if (entries[axis].Equals(0) != Answer::kNo && dim_of(x, axis) != dim_of(inner, axis)) {
                return Refuse("entry ", axis, " of the target may be 0, and would then copy another dim");
              }
            }
            return merge();
          }};
}

// Whether `node` does the same to each row of one operand, whatever the shape of the axes before; then that operand.
// The others are weights.
Value* RowsOf(const Node& node) {
  const auto is_ranked = [](const Value* value) { return !value || value->type().is_ranked(); };
  if (node.num_results() != 1 || !is_ranked(node.result()) || !std::ranges::all_of(node.operands(), is_ranked))
    return nullptr;
  if (const auto* gemm = node.As<Gemm>()) {
    const Value* bias = node.operand(2);
    const bool bias_is_row = !bias || (gemm->beta == 1 && (bias->type().rank() < 2 || bias->type().dim(0) == 1));
    return !gemm->trans_a && gemm->alpha == 1 && bias_is_row ? node.operand(0) : nullptr;
  }
  if (node.Is<MatMul>()) {
    return node.operand(0)->type().rank() >= 2 && node.operand(1)->type().rank() == 2 ? node.operand(0) : nullptr;
  }
  if (!node.op().Has(kElementwise) || node.op().Has(kQuantizes)) return nullptr;
  const auto varies = [](const Value* value) { return value && !value->constant(); };
  if (std::ranges::count_if(node.operands(), varies) != 1) return nullptr;
  Value* rows = *std::ranges::find_if(node.operands(), varies);
  return rows->type().dims() == node.result()->type().dims() ? rows : nullptr;
}

// The shape in which a constant of shape `sizes` meets each element of a tensor of shape `to` as it did in shape
// `from`. There is one if, wherever axes split or merge, the constant has all of them or none.
std::optional<Sizes> Refit(Sizes sizes, const Dims& from, const Dims& to) {
  sizes.insert(sizes.begin(), from.size() - sizes.size(), 1);
  Sizes fitted;
  for (size_t axis = 0; axis < from.size();) {
    const size_t first = fitted.size();
    Dim own = sizes[axis];
    Dim old_size = from[axis++];
    for (Dim new_size = 1; old_size != new_size;) {
      if (DivideExactly(old_size, new_size) && fitted.size() < to.size()) {
        new_size = new_size * to[fitted.size()];
        fitted.push_back(1);
      } else if (axis < from.size()) {
        own = own * sizes[axis];
        old_size = old_size * from[axis++];
      } else {
        return std::nullopt;
      }
    }
    if (own != 1 && own != old_size) return std::nullopt;
    for (size_t i = first; own != 1 && i < fitted.size(); ++i) {
      if (!to[i].is_static()) return std::nullopt;
      fitted[i] = to[i].value();
    }
  }
  fitted.resize(to.size(), 1);
  fitted.erase(fitted.begin(), std::ranges::find_if(fitted, [](int64_t size) { return size != 1; }));
  return fitted;
}

// What `node` does to its rows, done to `rows`, which has the same elements in another shape. Null if it cannot be.
Value* Redo(const Node& node, Value* rows, Builder& b) {
  const Value* old_rows = RowsOf(node);
  const Type& type = rows->type();
  if (!type.is_ranked()) return nullptr;
  Values operands = node.CopyOperands();
  if (node.Is<Gemm, MatMul>()) {
    if (type.rank() < 2 || type.dim(-1) != old_rows->type().dim(-1)) return nullptr;
    operands[0] = rows;
    if (node.Is<MatMul>() || type.rank() == 2) return b.Add(node.op(), operands);
    Value* product =
        b.Add(MatMul{}, rows, node.As<Gemm>()->trans_b ? b.Add(ops::Transpose{}, operands[1]) : operands[1]);
    return node.operand(2) ? b.Add(ops::Add{}, product, node.operand(2)) : product;
  }
  for (Value*& operand : operands) {
    if (operand == old_rows) {
      operand = rows;
    } else if (operand && operand->type().rank() > 0) {
      const std::optional<Sizes> sizes = Refit(operand->constant()->sizes(), old_rows->type().dims(), type.dims());
      if (!sizes) return nullptr;
      operand = BuildReshape(b, operand, ToDims(*sizes));
    }
  }
  return b.Add(node.op(), operands);
}

// `steps` on the elements of `x` in the shape `dims`, and then in the shape of the result of `last`.
Value* RedoIn(const Dims& dims, Value* x, const std::vector<const Node*>& steps, const Node& last, Builder& b) {
  Value* rows = BuildReshape(b, x, dims);
  for (const Node* step : steps) rows = rows ? Redo(*step, rows, b) : nullptr;
  return BuildReshape(b, rows, last.result()->type().dims(), NonZeroDims(last));
}

Rule ReshapeOnce() {
  const auto is_step = [](const Value& value) { return value.producer() && RowsOf(*value.producer()); };
  const Pattern y = Any().Where(is_step, "come from an op that works row by row").UsedOnce();
  const Pattern last = Op<Reshape, ops::Flatten, ops::Squeeze, ops::Unsqueeze>(y).Ranked();
  return {"reshape-once", "Matrix products and elementwise ops between two reshapes can work in either shape.", last,
          [=](const Match& m, Builder& b) -> Rewrite {
            std::vector<const Node*> steps;
            const Value* first = m[y];
            for (; steps.size() < kMaxSteps && first->num_uses() == 1 && is_step(*first);
                 first = RowsOf(*steps.front())) {
              steps.insert(steps.begin(), first->producer());
            }
            const Node* reshape = first->producer();
            if (!reshape || !reshape->op().Has(kReshapes) || !reshape->operand(0)->type().is_ranked()) {
              return Refuse("the rows do not come from a reshape");
            }
            Value* x = reshape->operand(0);
            std::vector<Dims> shapes = {x->type().dims()};
            if (Dims late = m.type(last).dims(); Product(m.type(y).dims()) == Product(first->type().dims())) {
              shapes.push_back(std::move(late));
            } else if (!late.empty() && late.back() == m.type(y).dim(-1)) {
              late.back() = first->type().dim(-1);
              shapes.push_back(std::move(late));
            }
            for (const Dims& dims : shapes) {
              Value* result = RedoIn(dims, x, steps, m.root(), b);
              // Where the first reshape is shared, it goes with its last reader.
              if (result && b.status().ok() &&
                  SavingsOf(b, {{m[last], result}}).nodes >= (dims == shapes[0] && is_step(*result) ? 0 : 1)) {
                return result;
              }
              b.Discard();
            }
            return Refuse("neither shape saves a node");
          }};
}

}  // namespace

Rules ReshapeRules() { return {FixReshapeTarget(), ReshapeOnce()}; }

Rules ComputedReshapeRules() { return {MergeReshapes()}; }

}  // namespace graphopt
