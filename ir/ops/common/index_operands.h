// Operands that hold positions along axes, as those of Slice and Pad do.
#pragma once

#include <optional>

#include "graphopt/ir/op_context.h"

namespace graphopt::ops {

// Larger than any size, and far enough from overflow.
inline constexpr int64_t kBeyond = int64_t{1} << 57U;

inline std::optional<Sizes> IntsIfPresent(const EvalContext& c, int operand) {
  return c.has(operand) ? std::optional(c.tensor(operand).ToInts()) : std::nullopt;
}

inline bool IsKnownOrAbsent(const InferContext& c, int operand) { return !c.has(operand) || c.ints(operand); }

}  // namespace graphopt::ops
