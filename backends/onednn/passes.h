// The passes of this backend.
#pragma once

#include "graphopt/passes/pass.h"

namespace graphopt::onednn {

// What Backend::Supports answers.
absl::Status HasKernel(const Node& node);

Pipeline SymbolicPasses();
Pipeline SelectionPasses(int threads);

}  // namespace graphopt::onednn
