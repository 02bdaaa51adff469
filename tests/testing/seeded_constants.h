// Models with weights that a test need not spell out.
#pragma once

#include <string>

#include "graphopt/ir/model.h"

namespace graphopt::testing {

// Parse, then SeedConstants.
Model ParseWithConstants(const std::string& text, int opset = kLatestOpset);

}  // namespace graphopt::testing
