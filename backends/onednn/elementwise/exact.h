// Elementwise ops on integers, and the Casts that a float could not carry. Each runs alone, on lanes of 64 bits.
#pragma once

#include <vector>

#include "graphopt/lowering/backend.h"

namespace graphopt::onednn {

// The ops that have an exact kernel for some element types.
std::vector<OpId> OpsWithExactKernels();

// OK, or the reason why this node has none.
absl::Status HasExactKernel(const Node& node);

Kernel ExactKernel(const Node& node, int threads);

}  // namespace graphopt::onednn
