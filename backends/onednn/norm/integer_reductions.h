// Sums and extremes of integers, such as the lengths that a mask gives.
#pragma once

#include "backends/onednn/kernels.h"

namespace graphopt::onednn {

bool IsIntegerReduction(const Node& node);
// The node has the layouts of ReductionLayouts.
Kernel CompileIntegerReduction(const Node& node);

}  // namespace graphopt::onednn
