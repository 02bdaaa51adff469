// Runs any elementwise program on any CPU, by interpreting it on vectors.
#pragma once

#include <vector>

#include "backends/onednn/elementwise/program.h"
#include "backends/onednn/elementwise/sweep.h"

namespace graphopt::onednn {

Computation PortableComputation(const Program& program, const std::vector<bool>& is_uniform);

}  // namespace graphopt::onednn
