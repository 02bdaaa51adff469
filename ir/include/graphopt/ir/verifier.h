// Checks the invariants of a graph.
#pragma once

#include "graphopt/ir/graph.h"

namespace graphopt {

// Checks that operands come before their users, that use lists are whole, that each type agrees with what inference
// gives now, and each op's own Verify. A failure names the node and both values compared.
absl::Status Verify(const Graph& graph);

}  // namespace graphopt
