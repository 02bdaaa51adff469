#include "graphopt/lowering/reductions.h"

#include "graphopt/ir/ops/pooling.h"
#include "ir/ops/axes.h"

namespace graphopt {

std::optional<ops::Reduction> ReductionOf(const Node& node) {
  if (const auto* op = node.As<ops::ArgMax>()) return ops::Reduction{{op->axis}, op->keepdims};
  if (const auto* op = node.As<ops::ArgMin>()) return ops::Reduction{{op->axis}, op->keepdims};
  if (!node.Is<ops::GlobalAveragePool, ops::GlobalMaxPool>()) return ops::ResolveReduction(node);
  const Sizes axes = AllAxes(node.operand(0)->type().rank());
  return ops::Reduction{{axes.begin() + 2, axes.end()}};
}

NodeLayouts ReductionLayouts(const Node& node) {
  const auto [axes, keepdims] = *ReductionOf(node);
  const Sizes order = AxisOrder(*node.operand(0));
  Sizes kept;
  for (const int64_t axis : order) {
    if (!Contains(axes, axis)) kept.push_back(axis - (std::ranges::lower_bound(axes, axis) - axes.begin()));
  }
  return {{order}, {keepdims ? order : kept}};
}

}  // namespace graphopt
