// Computes nodes at compile time.
#pragma once

#include <vector>

#include "graphopt/ir/graph.h"

namespace graphopt {

// Whether the node has only constant operands, and is of a kind that is folded.
bool IsFoldable(const Node& node);

// The results of a foldable node. Fails if they are too large to hold, or if the node would fail at run time.
absl::StatusOr<std::vector<Tensor>> Fold(const Node& node);

}  // namespace graphopt
