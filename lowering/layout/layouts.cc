#include "graphopt/lowering/layouts.h"

#include <algorithm>

#include "ir/ops/common/axes.h"
#include "ir/types/symbols.h"
#include "lowering/layout/reordering.h"

namespace graphopt {

int64_t CountOf(const Value* value) {
  int64_t count = 1;
  for (const Dim& dim : value->type().dims()) count *= dim.value();
  return count;
}

bool HasKnownSizes(const Node& node) {
  const auto is_number = [](const Dim& dim) { return dim.is_static() || dim.is_unknown(); };
  const auto is_known = [&](const Value* value) {
    if (!value) return true;
    const Type& type = value->type();
    return type.is_static() && (!type.contents || std::ranges::all_of(*type.contents, is_number));
  };
  for (int i = 0; i < node.num_results(); ++i) {
    if (!node.result(i)->type().is_static()) return false;
  }
  return std::ranges::all_of(node.operands(), is_known);
}

Sizes TypicalSizes(const Value* value) {
  Sizes sizes;
  for (const Dim& dim : value->type().dims()) sizes.push_back(dim.is_static() ? dim.value() : TypicalSize(dim));
  return sizes;
}

double TypicalCount(const Value* value) {
  double count = 1;
  for (const int64_t size : TypicalSizes(value)) count *= static_cast<double>(size);
  return count;
}

Sizes AxisOrder(const Layout& layout, int64_t rank) { return layout.empty() ? AllAxes(rank) : layout; }

Layout ChannelsLast(int64_t rank) {
  Sizes order = AllAxes(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return LayoutOf(std::move(order));
}

Sizes WithAxesTogether(const Sizes& order, const Sizes& axes) {
  Sizes sorted = axes;
  std::ranges::sort(sorted);
  Sizes result;
  size_t seen = 0;
  for (const int64_t axis : order) {
    if (!Contains(axes, axis)) {
      result.push_back(axis);
    } else if (++seen == axes.size()) {
      result.insert(result.end(), sorted.begin(), sorted.end());
    }
  }
  return result;
}

Sizes Strides(const Value& value) {
  if (const StridedLayout* strided = value.strided_layout()) return ToSizes(strided->strides).value();
  return StridesOf(value.type().sizes(), value.layout());
}

Sizes WithLastAxisInnermost(const Value* value) {
  Sizes order = AxisOrder(*value);
  std::ranges::stable_partition(order, [&](int64_t axis) { return axis != value->type().rank() - 1; });
  return order;
}

Folded FoldAround(const Value* value, const Sizes& axes) {
  const Sizes sizes = SizesOf(value);
  Folded folded;
  bool passed = false;
  for (const int64_t axis : AxisOrder(*value)) {
    // Where an axis of size 1 lies says nothing.
    if (sizes[axis] == 1) continue;
    passed |= Contains(axes, axis);
    (Contains(axes, axis) ? folded.middle : (passed ? folded.inner : folded.outer)) *= sizes[axis];
  }
  return folded;
}

}  // namespace graphopt
