// The ranks that a file declares for the counter and the condition of a Loop's body.
#pragma once

#include "graphopt/ir/graph.h"

namespace graphopt {

// A file may declare either as a list of one element, and runtimes then hand it over as one. In a graph, the counter is
// a scalar and the condition is shaped like the operand, so this reshapes them where the declaration differs. `loop` is
// about to be appended to `graph`, and the inputs of its body still have their declared types.
absl::Status KeepDeclaredRanks(NodeSpec& loop, Graph& graph);

}  // namespace graphopt
