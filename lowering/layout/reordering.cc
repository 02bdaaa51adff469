#include "lowering/layout/reordering.h"

#include <algorithm>

#include "ir/ops/common/axes.h"
#include "ir/ops/common/strided.h"

namespace graphopt {
namespace {

Sizes WithoutUnitAxes(Sizes order, const Dims& dims) {
  std::erase_if(order, [&](int64_t axis) { return dims[axis] == 1; });
  return order;
}

// Each axis of size 1 goes right after the axis that precedes it in the shape.
Layout WithUnitAxes(Sizes order, const Dims& dims) {
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] == 1) order.insert(axis == 0 ? order.begin() : std::ranges::find(order, axis - 1) + 1, axis);
  }
  return LayoutOf(std::move(order));
}

// The fewest leading dims of each list that provably have equal products, or else all of both.
std::pair<size_t, size_t> LeadingGroup(const Dims& from, const Dims& to) {
  for (size_t i = 1; i < from.size(); ++i) {
    const Dim have = Product({from.begin(), from.begin() + static_cast<int64_t>(i)});
    Dim want = 1;
    for (size_t j = 1; j < to.size(); ++j) {
      want = want * to[j - 1];
      if (have == want) return {i, j};
    }
  }
  return {from.size(), to.size()};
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

bool SameMemory(const Dims& dims, const Layout& a, const Layout& b) {
  const int64_t rank = std::ssize(dims);
  return WithoutUnitAxes(AxisOrder(a, rank), dims) == WithoutUnitAxes(AxisOrder(b, rank), dims);
}

// The axes of both shapes fall into groups with equal numbers of elements. If each of the operand's groups lies
// together in memory, the result's groups can lie in the same order.
ReshapeLayouts LayoutsOfReshape(const Dims& from, const Layout& current, const Dims& to) {
  Sizes from_axes = WithoutUnitAxes(AllAxes(std::ssize(from)), from);
  Sizes to_axes = WithoutUnitAxes(AllAxes(std::ssize(to)), to);
  if (current.empty() || std::ranges::count(from, 0) > 0 || from_axes.empty() != to_axes.empty()) return {};
  const auto take = [](Sizes& axes, size_t count) {
    Sizes taken(axes.begin(), axes.begin() + static_cast<int64_t>(count));
    axes.erase(axes.begin(), axes.begin() + static_cast<int64_t>(count));
    return taken;
  };
  Sizes order = WithoutUnitAxes(current, from);
  // By the first axis of each of the operand's groups.
  std::vector<Sizes> becomes(from.size());
  while (!from_axes.empty()) {
    const auto [have, want] = LeadingGroup(Permute(from, from_axes), Permute(to, to_axes));
    const Sizes group = take(from_axes, have);
    becomes[group[0]] = take(to_axes, want);
    order = WithAxesTogether(order, group);
  }
  Sizes result_order;
  for (const int64_t axis : order) result_order.insert(result_order.end(), becomes[axis].begin(), becomes[axis].end());
  const Layout operand = WithUnitAxes(order, from);
  return {SameMemory(from, operand, current) ? current : operand, WithUnitAxes(result_order, to)};
}

}  // namespace graphopt
