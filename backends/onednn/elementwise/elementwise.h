// The kernels of elementwise ops and of their clusters. On floats and bools a node becomes a scalar program, which
// computation.h makes run. Integers have kernels of their own, in exact.h.
#pragma once

#include "backends/onednn/elementwise/instruction_set.h"
#include "backends/onednn/kernels.h"

namespace graphopt::onednn {

// For ClusterPass.
bool CanJoinCluster(const Node& node);

// For a Cluster or a supported elementwise node, with code for `set`, which the CPU must have.
Kernel ElementwiseKernel(const Node& node, const CompileContext& context, InstructionSet set);

}  // namespace graphopt::onednn
