#include "passes/algebra/axis_map.h"

#include "graphopt/ir/ops/shape.h"
#include "ir/ops/common/axes.h"

namespace graphopt {

std::optional<AxisMap> AxisMapOf(const Node& node) {
  if (!node.Is<ops::Transpose>() && !node.op().Has(kReshapes)) return std::nullopt;
  const Type& from = node.operand(0)->type();
  const Type& to = node.result()->type();
  if (!from.is_ranked() || !to.is_ranked()) return std::nullopt;
  if (const auto* transpose = node.As<ops::Transpose>()) return transpose->perm;
  if (!node.Is<ops::Squeeze, ops::Unsqueeze>() || !node.operand(1)) return AxisMapBetween(from.dims(), to.dims());

  std::optional<Sizes> axes = KnownAxes(node.operand(1), std::max(from.rank(), to.rank()));
  if (!axes || axes->empty()) return AxisMapBetween(from.dims(), to.dims());
  AxisMap map = AllAxes(from.rank());
  if (node.Is<ops::Squeeze>()) {
    std::erase_if(map, [&](int64_t axis) { return Contains(*axes, axis); });
  } else {
    std::ranges::sort(*axes);
    for (const int64_t axis : *axes) map.insert(map.begin() + axis, kNewAxis);
  }
  return map;
}

std::optional<AxisMap> AxisMapBetween(const Dims& from, const Dims& to) {
  AxisMap map;
  auto next = from.begin();
  const auto is_one = [](const Dim& dim) { return dim == 1; };
  for (const Dim& dim : to) {
    if (dim != 1) next = std::find_if_not(next, from.end(), is_one);
    if (next != from.end() && *next == dim) {
      map.push_back(next++ - from.begin());
    } else if (dim == 1) {
      map.push_back(kNewAxis);
    } else {
      return std::nullopt;
    }
  }
  return std::all_of(next, from.end(), is_one) ? std::optional(map) : std::nullopt;
}

AxisMap Compose(const AxisMap& first, const AxisMap& second) {
  AxisMap both;
  for (const int64_t axis : second) both.push_back(axis == kNewAxis ? kNewAxis : first[axis]);
  return both;
}

}  // namespace graphopt
