// Models with weights that a test need not spell out.
#pragma once

#include <string>

#include "graphopt/ir/model.h"

namespace graphopt::testing {

// Like Parse, but an input named const_* becomes a random constant, and one named positive_* a positive one. The values
// depend on the name alone.
Model ParseWithConstants(const std::string& text, int opset = kLatestOpset);

}  // namespace graphopt::testing
