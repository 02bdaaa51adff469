// The passes of this backend.
#pragma once

#include "graphopt/passes/pass.h"

namespace graphopt::onednn {

Pipeline SymbolicPasses();
Pipeline SelectionPasses(int threads);
Pipeline FinalPasses();

}  // namespace graphopt::onednn
