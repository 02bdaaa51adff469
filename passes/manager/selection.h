// Picks passes and rules out of pipelines.
#pragma once

#include <string>
#include <vector>

#include "graphopt/passes/pass.h"

namespace graphopt {

// Each pass of `pipeline` once, in order of first appearance.
std::vector<Pass> PassesOf(const Pipeline& pipeline);

// A pipeline that runs each of `names` once: a pass among `known`, or one of their rules on its own.
absl::StatusOr<Pipeline> SelectPasses(const std::vector<Pass>& known, const std::vector<std::string>& names);

}  // namespace graphopt
