// Reasoning about layouts, each of which is an order of a tensor's axes in memory.
#pragma once

#include <optional>

#include "graphopt/ir/graph.h"

namespace graphopt {

// Of a static tensor.
inline Sizes SizesOf(const Value* value) { return value->type().sizes(); }
inline int64_t CountOf(const Value* value) { return Product(value->type().dims()).value(); }

// For each axis of a static tensor, the distance in elements between neighbours in its layout.
Sizes Strides(const Value& value);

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

// The order nearest to that of `value` in which each of its rows is contiguous.
Sizes WithLastAxisInnermost(const Value* value);

// A tensor as [outer, middle, inner] in memory, where the middle is made of `axes`, which lie together.
struct Folded {
  int64_t outer = 1;
  int64_t middle = 1;
  int64_t inner = 1;
};
Folded FoldAround(const Value* value, const Sizes& axes);

struct ReshapeLayouts {
  Layout operand;
  Layout result;
};

// Layouts in which a reshape moves no element. The operand's is `current` if that can be, and else near it.
ReshapeLayouts LayoutsOfReshape(const Sizes& from, const Layout& current, const Sizes& to);

// What Backend::Layouts answers.
struct NodeLayouts {
  // Missing entries are row-major.
  std::vector<Layout> operands;
  std::vector<Layout> results;
};

// Operand 0 stays as it is and all results are like it; other operands are row-major.
NodeLayouts LikeFirstOperand(const Node& node);
// The same with channels last.
NodeLayouts ChannelsLastLayouts(const Node& node);
// For a Transpose, an Identity or a reshape: those in which it moves no element.
NodeLayouts ViewLayouts(const Node& node);

}  // namespace graphopt
