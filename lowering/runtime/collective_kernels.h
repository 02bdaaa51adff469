// Exchanges between ranks, on the plan's own memory. They run on the host whatever the backend is.
#pragma once

#include "graphopt/lowering/backend.h"

namespace graphopt {

bool IsCollective(const Node& node);

// For such a node, whose tensors are static and row-major.
Kernel CollectiveKernel(const Node& node);

}  // namespace graphopt
