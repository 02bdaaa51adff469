// The kernel of the optimizers: one elementwise program, run over all parameters in one threaded pass.
#pragma once

#include "backends/onednn/elementwise/instruction_set.h"
#include "graphopt/lowering/backend.h"

namespace graphopt::onednn {

// For a supported node, with code for `set`, which the CPU must have.
Kernel OptimizerKernel(const Node& node, int threads, InstructionSet set);

}  // namespace graphopt::onednn
