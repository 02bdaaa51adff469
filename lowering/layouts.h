// Reasoning about layouts, each of which is an order of a tensor's axes in memory.
#pragma once

#include <optional>

#include "graphopt/ir/graph.h"

namespace graphopt {

// The layout with all its axes spelled out, also if it is row-major.
Sizes AxisOrder(const Layout& layout, int64_t rank);
inline Sizes AxisOrder(const Value& value) { return AxisOrder(value.layout(), value.type().rank()); }

// The reverse: empty if the order is row-major.
Layout LayoutOf(Sizes order);

// N, the spatial axes, C.
Layout ChannelsLast(int64_t rank);

Sizes StridesOf(const Sizes& sizes, const Layout& layout);

// Takes the elements of `tensor` to lie in layout `from`, and gives them in layout `to`.
Tensor Reordered(const Tensor& tensor, const Layout& from, const Layout& to);

// Whether both put every element in the same place. They may differ in where they put axes of size 1.
bool SameMemory(const Sizes& sizes, const Layout& a, const Layout& b);

// The order nearest to `order` in which `axes` lie together, and in ascending order.
Sizes WithAxesTogether(const Sizes& order, const Sizes& axes);

struct ReshapeLayouts {
  Layout operand;
  Layout result;
};

// Layouts in which a reshape moves no element. The operand's is `current` if that can be, and else near it.
ReshapeLayouts LayoutsOfReshape(const Sizes& from, const Layout& current, const Sizes& to);

}  // namespace graphopt
