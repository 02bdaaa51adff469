// Rules that remove a node which gives its operand back.
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/passes/rule.h"
#include "ir/ops/common/resolved.h"
#include "passes/algebra/axis_range.h"
#include "passes/algebra/reshaping.h"

namespace graphopt {
namespace {

Rule RemoveIdentity() {
  const Pattern x = Any();
  return {"remove-identity", "Identity does nothing.", Op<ops::Identity>(x),
          [=](const Match& m, Builder&) -> Rewrite { return m[x]; }};
}

Rule RemoveNoOpCast() {
  const Pattern x = Any(), cast = Op<ops::Cast, ops::CastLike>(x);
  return {"remove-no-op-cast", "A cast to the type that a tensor has does nothing.", cast,
          [=](const Match& m, Builder&) -> Rewrite {
            if (!m.type(x).is_tensor() || m.type(x).dtype != m.type(cast).dtype) return Refuse("the type changes");
            return m[x];
          }};
}

Rule RemoveNoOpReshape() {
  const Pattern x = Any().Ranked();
  const Pattern reshape =
      Op<ops::Reshape, ops::Flatten, ops::Squeeze, ops::Unsqueeze, ops::Expand, ops::Tile>(x).Ranked();
  return {"remove-no-op-reshape", "Reshaping, expanding or tiling a tensor to its own shape does nothing.", reshape,
          [=](const Match& m, Builder&) -> Rewrite {
            if (m.type(x).dims() != m.type(reshape).dims()) return Refuse("the shape is not known to stay the same");
            return m[x];
          }};
}

Rule RemoveNoOpSlice() {
  const Pattern x = Any().Ranked();
  return {"remove-no-op-slice", "A Slice of all elements in their order does nothing.", Op<ops::Slice>(x),
          [=](const Match& m, Builder&) -> Rewrite {
            const std::optional<std::vector<ops::AxisSlice>> axes = ops::ResolveSlice(m.root());
            if (!axes) return Refuse("the bounds are not known");
            for (int axis = 0; axis < m.type(x).rank(); ++axis) {
              const ops::AxisSlice& slice = (*axes)[axis];
              if (slice.length != m.type(x).dim(axis)) return Refuse("axis ", axis, " may get shorter");
              if (slice.step < 0 && slice.length != 1) return Refuse("axis ", axis, " is reversed");
            }
            return m[x];
          }};
}

Rule RemoveNoOpPad() {
  const Pattern x = Any();
  return {"remove-no-op-pad", "A Pad by zero does nothing.", Op<ops::Pad>(x), [=](const Match& m, Builder&) -> Rewrite {
            const std::optional<Sizes> pads = KnownInts(m.root().operand(1));
            if (!pads || *pads != Sizes(pads->size())) return Refuse("the pads are not known to be 0");
            return m[x];
          }};
}

Rule RemoveLonePart() {
  const Pattern x = Any();
  return {"remove-lone-part", "Joining one part, or splitting into one, does nothing.", Op<ops::Concat, ops::Split>(x),
          [=](const Match& m, Builder&) -> Rewrite {
            const int parts = m.root().Is<ops::Concat>() ? m.root().num_operands() : m.root().num_results();
            if (parts != 1) return Refuse("there are ", parts, " parts");
            return m[x];
          }};
}

Rule RemoveNoOpGather() {
  const Pattern x = Any().Ranked(), gather = Op<ops::Gather>(x, Const());
  return {"remove-no-op-gather", "A Gather of all elements in their order at most removes an axis.", gather,
          [=](const Match& m, Builder& b) -> Rewrite {
            const std::optional<AxisRange> range = RangeOf(*m[gather]);
            if (!range || range->length != m.type(x).dim(range->axis)) return Refuse("it selects or reorders elements");
            return BuildReshape(b, m[x], m.type(gather).dims());
          }};
}

// The other reductions square an element, or take its magnitude or logarithm.
Rule RemoveNoOpReduction() {
  const Pattern x = Any().Ranked();
  const Pattern reduce = Op<ops::ReduceSum, ops::ReduceMean, ops::ReduceProd, ops::ReduceMax, ops::ReduceMin>(x);
  return {"remove-no-op-reduction", "Reducing axes of size 1 at most removes them.", reduce,
          [=](const Match& m, Builder& b) -> Rewrite {
            const std::optional<ops::Reduction> reduction = ops::ResolveReduction(m.root());
            if (!reduction) return Refuse("the axes are not known");
            for (const int64_t axis : reduction->axes) {
              if (m.type(x).dim(axis) != 1) return Refuse("axis ", axis, " is not known to have size 1");
            }
            return BuildReshape(b, m[x], m.type(reduce).dims());
          }};
}

Rule RemoveNoOpWhere() {
  const Pattern condition = Any(), yes = Any().Ranked(), no = Any().Ranked();
  const Pattern where = Op<ops::Where>(condition, yes, no).Ranked();
  return {"remove-no-op-where", "A Where that has no choice is what it chooses.", where,
          [=](const Match& m, Builder&) -> Rewrite {
            std::optional<double> holds =
                m[condition]->constant() ? m.constant(condition).UniformValue() : std::nullopt;
            if (m[yes] == m[no]) holds = 1;
            if (!holds) return Refuse("it may choose either");
            Value* chosen = *holds != 0 ? m[yes] : m[no];
            if (chosen->type().dims() != m.type(where).dims()) return Refuse("the other operands add to the shape");
            return chosen;
          }};
}

Rule RemoveNegatedChoice() {
  const Pattern condition = Any(), yes = Any(), no = Any();
  return {"remove-negated-choice", "A Where on a negated condition is one with its choices swapped.",
          Op<ops::Where>(Op<ops::Not>(condition), yes, no),
          [=](const Match& m, Builder& b) -> Rewrite { return b.Add(ops::Where{}, m[condition], m[no], m[yes]); }};
}

}  // namespace

Rules NoOpRules() {
  return {RemoveIdentity(), RemoveNoOpCast(),   RemoveNoOpReshape(),   RemoveNoOpSlice(), RemoveNoOpPad(),
          RemoveLonePart(), RemoveNoOpGather(), RemoveNoOpReduction(), RemoveNoOpWhere(), RemoveNegatedChoice()};
}

}  // namespace graphopt
