// Puts a widened model to the test.
#pragma once

#include <map>

#include "graphopt/passes/runner.h"

namespace graphopt {

// Fails unless `wide` gives for three made-up batches together what `fixed` gives for each. `inputs` are those that
// were widened. A model that cannot be run, or that draws random numbers, passes.
absl::Status CheckSamplesAlone(const Model& fixed, const Model& wide, const std::map<int, Dim>& inputs,
                               const ModelCompiler& compile);

}  // namespace graphopt
