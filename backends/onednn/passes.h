// The passes of this backend.
#pragma once

#include "backends/onednn/simd/pairs.h"
#include "graphopt/passes/pass.h"

namespace graphopt::onednn {

Pipeline SymbolicPasses();
Pipeline SelectionPasses(int threads, Pairs pairs);
Pipeline FinalPasses();

}  // namespace graphopt::onednn
