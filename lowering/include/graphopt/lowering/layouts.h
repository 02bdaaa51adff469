// Reasoning about layouts, each of which is an order of a tensor's axes in memory.
#pragma once

#include "graphopt/ir/graph.h"

namespace graphopt {

// Of a static tensor.
inline Sizes SizesOf(const Value* value) { return value->type().sizes(); }
int64_t CountOf(const Value* value);

// Whether the node's tensors are static, and no size that it is given as an operand is a symbol.
bool HasKnownSizes(const Node& node);
// Sizes that a tensor of known rank may well have, for choices that only concern speed. A static one has its own.
Sizes TypicalSizes(const Value* value);
double TypicalCount(const Value* value);

// For each axis of a static tensor, the distance in elements between neighbours in its layout.
Sizes Strides(const Value& value);

// The layout with all its axes spelled out, also if it is row-major.
Sizes AxisOrder(const Layout& layout, int64_t rank);
inline Sizes AxisOrder(const Value& value) { return AxisOrder(value.layout(), value.type().rank()); }

// N, the spatial axes, C.
Layout ChannelsLast(int64_t rank);

// The order nearest to `order` in which `axes` lie together, and in ascending order.
Sizes WithAxesTogether(const Sizes& order, const Sizes& axes);

// The order nearest to that of `value` in which each of its rows is contiguous.
Sizes WithLastAxisInnermost(const Value* value);

// A tensor as [outer, middle, inner] in memory, where the middle is made of `axes`, which lie together.
struct Folded {
  int64_t outer = 1;
  int64_t middle = 1;
  int64_t inner = 1;
};
Folded FoldAround(const Value* value, const Sizes& axes);

}  // namespace graphopt
