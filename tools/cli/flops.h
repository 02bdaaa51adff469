// The arithmetic that a node takes.
#pragma once

#include "graphopt/ir/graph.h"

namespace graphopt::cli {

// Two for each multiply-add of a convolution, matrix product, recurrent layer or attention, and 0 for every other op.
// Unknown if the sizes are.
Dim Flops(const Node& node);

}  // namespace graphopt::cli
