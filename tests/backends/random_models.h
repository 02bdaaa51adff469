// Holds backends against the interpreter on random models. tests/fuzz/README.md says how to run more of them.
#pragma once

#include "graphopt/lowering/backend.h"

namespace graphopt::testing {

// Runs `quick_count` seeds, unless the environment names others, each on the backend that is given for it.
void CheckRandomModels(uint64_t quick_count, absl::FunctionRef<std::shared_ptr<const Backend>(uint64_t)> backend_for);

}  // namespace graphopt::testing
