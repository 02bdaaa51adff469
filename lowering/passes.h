// The passes that lowering runs for every backend.
#pragma once

#include "graphopt/lowering/backend.h"

namespace graphopt {

// Whether the node can be a step of a plan: it has no control flow, and all its values are static tensors of plain
// data.
bool IsPlannable(const Node& node);

// Folds what the shapes decide. It stands in for the optimizer when that is off.
Pass SpecializePass();

// Replaces a node that the backend does not support with its decomposition, if that helps.
Pass DecomposePass(const Backend& backend);

// Gives each value a layout, with a Reorder wherever a node needs another one than its operand has.
Pass AssignLayoutsPass(const Backend& backend);

// Every pass that lowering for `backend` adds to the pipeline, for listing and for checking names.
std::vector<Pass> LoweringPasses(const Backend& backend);

}  // namespace graphopt
