// Models with weights that nobody need spell out.
#pragma once

#include "graphopt/ir/model.h"

namespace graphopt {

// An input named const_* becomes a random constant, and one named positive_* a positive one. The values depend on the
// name alone.
absl::Status SeedConstants(Model& model);

}  // namespace graphopt
