// What Transpose, Squeeze, Unsqueeze and some Reshapes have in common: they reorder axes, and add and drop axes of size
// 1, but never split or merge one.
#pragma once

#include <optional>

#include "graphopt/ir/graph.h"

namespace graphopt {

// Entry i is the operand's axis that becomes axis i of the result, or kNewAxis. An axis that is not listed has size 1.
using AxisMap = Sizes;
inline constexpr int64_t kNewAxis = -1;

// Nothing unless `node` is proven to be such a rearrangement of its first operand.
std::optional<AxisMap> AxisMapOf(const Node& node);

// The map of a reshape, if the two shapes differ only in their 1s.
std::optional<AxisMap> AxisMapBetween(const Dims& from, const Dims& to);

// `first`, then `second`.
AxisMap Compose(const AxisMap& first, const AxisMap& second);

}  // namespace graphopt
