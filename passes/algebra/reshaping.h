// Reshapes to symbolic dims, with nothing to compute at run time.
#pragma once

#include <optional>

#include "graphopt/ir/builder.h"

namespace graphopt {

// The dims of the node's result that are not 0 if it runs at all: a Reshape cannot work out a -1 beside a 0.
Dims NonZeroDims(const Node& node);

// A constant target, with 0 and -1, that takes `from` to `to` for all sizes at which none of `non_zero` is 0.
std::optional<Sizes> ConstantTarget(const Dims& from, const Dims& to, const Dims& non_zero);

// The elements of `x` in the shape `to`, by at most one node with constant operands. Null if there is no such node, or
// if `x` is null.
Value* BuildReshape(Builder& b, Value* x, const Dims& to, const Dims& non_zero = {});

// `whole` / `part`, if it is proven to leave no remainder.
std::optional<Dim> DivideExactly(const Dim& whole, const Dim& part);

}  // namespace graphopt
