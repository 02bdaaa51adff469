// Makes a scalar program run on vectors.
#pragma once

#include <vector>

#include "backends/onednn/elementwise/jit.h"
#include "backends/onednn/elementwise/sweep.h"
#include "lowering/scalar/program.h"

namespace graphopt::onednn {

// For any program on any CPU, by interpreting it.
Computation PortableComputation(const scalar::Program& program, const std::vector<bool>& is_uniform);

// As generated code if it can be, and else the same.
Computation FastestComputation(const scalar::Program& program, const std::vector<bool>& is_uniform, InstructionSet set,
                               JitOptions options = {});

}  // namespace graphopt::onednn
