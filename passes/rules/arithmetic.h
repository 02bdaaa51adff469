// What the rules about arithmetic need to know of its operands.
#pragma once

#include "graphopt/passes/pattern.h"

namespace graphopt {

// A floating-point tensor of known rank.
Pattern Floats();

// The same with at most 32 bits. The ops that stand for whole functions keep their attributes and their intermediate
// values in float32, which would cost a float64 graph its precision.
Pattern NarrowFloats();

// A constant that is `value` but for the rounding of its type, or of a literal of five digits.
Pattern About(double value);

// A constant whose elements all are one number.
Pattern Uniform();

// Whether broadcasting `operand` against `target` is known to give the shape of `target`.
bool BroadcastsTo(const Type& operand, const Type& target);

// Whether a product or a quotient of any two elements like those of `factor` is a normal number of their type.
bool IsModerateFactor(const Tensor& factor);

// Whether `addend` is one number so small or so large that rounding is the point of adding it: an epsilon that keeps a
// value from zero, or an offset that drops a fraction. Such a sum must not be regrouped.
bool IsExtremeAddend(const Tensor& addend);

// Whether `node` is the last factor of a spelled-out GELU, or the scale or the bias of a spelled-out normalization.
// False for a target that does not fuse those.
bool EndsFusedSpelling(const Node& node, const Target& target);

}  // namespace graphopt
