#include "lowering/layout/reordering.h"

#include <algorithm>

#include "ir/ops/common/axes.h"
#include "ir/ops/common/strided.h"

namespace graphopt {
namespace {

Sizes WithoutUnitAxes(Sizes order, const Sizes& sizes) {
  std::erase_if(order, [&](int64_t axis) { return sizes[axis] == 1; });
  return order;
}

// Each axis of size 1 goes right after the axis that precedes it in the shape.
Layout WithUnitAxes(Sizes order, const Sizes& sizes) {
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    if (sizes[axis] == 1) order.insert(axis == 0 ? order.begin() : std::ranges::find(order, axis - 1) + 1, axis);
  }
  return LayoutOf(std::move(order));
}

}  // namespace

Layout LayoutOf(Sizes order) { return std::ranges::is_sorted(order) ? Layout{} : std::move(order); }

Sizes StridesOf(const Sizes& sizes, const Layout& layout) {
  return layout.empty() ? RowMajorStrides(sizes) : Permute(RowMajorStrides(Permute(sizes, layout)), Inverse(layout));
}

Tensor Reordered(const Tensor& tensor, const Layout& from, const Layout& to) {
  const Sizes& sizes = tensor.sizes();
  if (from == to) return tensor;
  const Sizes order = AxisOrder(to, tensor.rank());
  return ReadWindow(tensor, {0, Permute(StridesOf(sizes, from), order)}, Permute(sizes, order)).Reshaped(sizes);
}

bool SameMemory(const Sizes& sizes, const Layout& a, const Layout& b) {
  const int64_t rank = std::ssize(sizes);
  return WithoutUnitAxes(AxisOrder(a, rank), sizes) == WithoutUnitAxes(AxisOrder(b, rank), sizes);
}

// The axes of both shapes fall into groups with equal numbers of elements. If each of the operand's groups lies
// together in memory, the result's groups can lie in the same order.
ReshapeLayouts LayoutsOfReshape(const Sizes& from, const Layout& current, const Sizes& to) {
  if (current.empty() || std::ranges::count(from, 0) > 0) return {};
  const Sizes from_axes = WithoutUnitAxes(AllAxes(std::ssize(from)), from);
  const Sizes to_axes = WithoutUnitAxes(AllAxes(std::ssize(to)), to);
  Sizes order = WithoutUnitAxes(current, from);
  // By the first axis of each of the operand's groups.
  std::vector<Sizes> becomes(from.size());
  for (size_t i = 0, j = 0; i < from_axes.size();) {
    Sizes group = {from_axes[i++]};
    Sizes& counterpart = becomes[group[0]] = {to_axes[j++]};
    for (int64_t have = from[group[0]], want = to[counterpart[0]]; have != want;) {
      if (have < want) {
        have *= from[group.emplace_back(from_axes[i++])];
      } else {
        want *= to[counterpart.emplace_back(to_axes[j++])];
      }
    }
    order = WithAxesTogether(order, group);
  }
  Sizes result_order;
  for (const int64_t axis : order) result_order.insert(result_order.end(), becomes[axis].begin(), becomes[axis].end());
  const Layout operand = WithUnitAxes(order, from);
  return {SameMemory(from, operand, current) ? current : operand, WithUnitAxes(result_order, to)};
}

}  // namespace graphopt
