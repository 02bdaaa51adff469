// The ops that reduce axes, seen alike.
#pragma once

#include "graphopt/ir/ops/reduction.h"
#include "graphopt/lowering/layouts.h"

namespace graphopt {

// As ops::ResolveReduction, and also for ArgMax, ArgMin and the global pools.
std::optional<ops::Reduction> ReductionOf(const Node& node);

// The operand stays as it is, and the result has its axes in the same order.
NodeLayouts ReductionLayouts(const Node& node);

}  // namespace graphopt
