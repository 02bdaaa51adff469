// Nodes that are the same at all sizes, as those of a model's layers mostly are. What a run works out for the first
// then holds for the others.
#pragma once

#include "graphopt/ir/graph.h"

namespace graphopt {

// Equal for twins.
size_t TwinHash(const Node& node);
// Whether inference gives both the same.
bool AreTwins(const Node& a, const Node& b);
// Of twins: whether they also have what Kernel::serves_twins asks for.
bool MayShareKernel(const Node& a, const Node& b);

}  // namespace graphopt
