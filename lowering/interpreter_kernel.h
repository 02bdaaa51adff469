// What runs the nodes that a backend has no kernel for.
#pragma once

#include "graphopt/lowering/backend.h"

namespace graphopt {

// Runs `node`, which must outlive it, on the reference interpreter.
Kernel InterpreterKernel(const Node& node);

}  // namespace graphopt
