// Loops over a box of elements that lies in several arrays.
#pragma once

#include <vector>

#include "graphopt/ir/graph.h"

namespace graphopt {

// From the outermost inward.
struct Loops {
  Sizes counts;
  // For each array, its stride in each loop.
  std::vector<Sizes> strides;
};

// As few loops as walk the axes of `order`, outermost first. `sizes` and each of `strides` go by axis. A single element
// needs none.
Loops MergeLoops(const Sizes& order, const Sizes& sizes, const std::vector<Sizes>& strides);

// For an elementwise node or a Cluster with ElementwiseLayouts: the loops over its result, with strides for each
// operand that are 0 where it is broadcast or not read. One element gets one loop, in which all strides are 1.
Loops ElementwiseLoops(const Node& node, const std::vector<bool>& is_read);

}  // namespace graphopt
