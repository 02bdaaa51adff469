// The kernels of elementwise ops and of their clusters. On floats and bools a node becomes a program (formulas.h),
// which is compiled to machine code (jit.h) or interpreted (portable.h). Integers have kernels of their own (exact.h).
// All of them go over memory in the same way (sweep.h).
#pragma once

#include "backends/onednn/elementwise/instruction_set.h"
#include "graphopt/lowering/backend.h"

namespace graphopt::onednn {

// For ClusterPass.
bool CanJoinCluster(const Node& node);

// For a Cluster or a supported elementwise node, with code for `set`, which the CPU must have.
Kernel ElementwiseKernel(const Node& node, int threads, InstructionSet set);

}  // namespace graphopt::onednn
