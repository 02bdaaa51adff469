// Gives a node that has no lane one: an axis of size 1 that it does not work along.
#pragma once

#include <vector>

#include "graphopt/ir/builder.h"

namespace graphopt::batch {

// The results of `node` from a node of higher rank, between reshapes. Empty if no such form is known.
Values BuildLifted(const Node& node, const std::vector<bool>& varies, Builder& b);

}  // namespace graphopt::batch
