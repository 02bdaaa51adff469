// What it takes to get from one layout to another, and when it takes nothing.
#pragma once

#include "graphopt/lowering/layouts.h"

namespace graphopt {

// The reverse of AxisOrder: empty if the order is row-major.
Layout LayoutOf(Sizes order);

Sizes StridesOf(const Sizes& sizes, const Layout& layout);

// Takes the elements of `tensor` to lie in layout `from`, and gives them in layout `to`.
Tensor Reordered(const Tensor& tensor, const Layout& from, const Layout& to);

// Whether both put every element in the same place. They may differ in where they put axes of size 1.
bool SameMemory(const Dims& dims, const Layout& a, const Layout& b);

struct ReshapeLayouts {
  Layout operand;
  Layout result;
};

// Layouts in which a reshape moves no element. The operand's is `current` if that can be, and else near it.
ReshapeLayouts LayoutsOfReshape(const Dims& from, const Layout& current, const Dims& to);

}  // namespace graphopt
