// Rules that give a Pad the rank of its data.
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/passes/rule.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/resolved.h"
#include "passes/algebra/axis_map.h"

namespace graphopt {
namespace {

using ops::Pad, ops::Reshape, ops::Squeeze, ops::Transpose, ops::Unsqueeze;

// How the axes of `to` come from those of `from`, which it is made from through first operands.
std::optional<AxisMap> AxisMapAlong(const Value* from, const Value* to) {
  AxisMap map = AllAxes(to->type().rank());
  for (; to != from; to = to->producer()->operand(0)) {
    const std::optional<AxisMap> step = AxisMapOf(*to->producer());
    if (!step) return std::nullopt;
    map = Compose(*step, map);
  }
  return map;
}

// Paddle has only a 5-D, channels-first pad. It pads any other tensor by inserting axes, transposing it if its channels
// are last, padding it, and undoing both.
Rule FuseUnsqueezePadSqueeze() {
  const Pattern x = Any().Ranked(), unsqueeze = Op<Unsqueeze, Reshape>(x).Ranked();
  const Pattern pad = Op<Pad>(Maybe<Transpose>(unsqueeze)).UsedOnce();
  const Pattern squeeze = Op<Squeeze, Reshape>(OneOf({pad, Op<Transpose>(pad).UsedOnce()}));
  return {"fuse-unsqueeze-pad-squeeze", "A Pad between inserting axes and removing them is a Pad of lower rank.",
          squeeze, [=](const Match& m, Builder& b) -> Rewrite {
            const Node& wide_pad = m.node(pad);
            const std::optional<ops::PadAmounts> amounts = ops::ResolvePad(wide_pad);
            if (!amounts) return Refuse("the pads are not known");
            if (!m.type(squeeze).is_ranked()) return Refuse("the axes that are removed are not known");
            const std::optional<AxisMap> inward = AxisMapAlong(m[x], wide_pad.operand(0));
            const std::optional<AxisMap> outward = AxisMapAlong(m[pad], m[squeeze]);
            if (!inward || !outward) return Refuse("a reshape does more than insert or remove axes of size 1");

            const int rank = m.type(x).rank();
            if (std::ssize(*outward) != rank) return Refuse("the removed axes differ from the inserted ones");
            Sizes pads(size_t{2} * rank);
            for (int axis = 0; axis < rank; ++axis) {
              const int64_t wide = (*outward)[axis];
              // One axis of size 1 is as good as another.
              const bool is_unit =
                  m.type(x).dim(axis) == 1 && (wide == kNewAxis || wide_pad.operand(0)->type().dim(wide) == 1);
              if (!is_unit && (wide == kNewAxis || (*inward)[wide] != axis)) {
                return Refuse("the removed axes differ from the inserted ones");
              }
              if (wide == kNewAxis) continue;
              pads[axis] = amounts->begin[wide];
              pads[rank + axis] = amounts->end[wide];
            }
            for (int axis = 0; axis < std::ssize(*inward); ++axis) {
              if (!Contains(*outward, axis) && (amounts->begin[axis] != 0 || amounts->end[axis] != 0)) {
                return Refuse("the inserted axis ", axis, " is padded");
              }
            }
            return rank == 0 ? m[x] : b.Add(wide_pad.op(), m[x], b.Ints(pads), wide_pad.operand(2));
          }};
}

}  // namespace

Rules PadRules() { return {FuseUnsqueezePadSqueeze()}; }

}  // namespace graphopt
