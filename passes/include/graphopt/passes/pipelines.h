// The passes that come with this library.
#pragma once

#include "graphopt/passes/pass.h"

namespace graphopt {

// Makes a model smaller without changing its interface or its results, beyond the order of floating-point arithmetic.
Pipeline DefaultPipeline();

// Runs DefaultPipeline().
absl::Status Optimize(Model& model, PassOptions options = {});

}  // namespace graphopt
