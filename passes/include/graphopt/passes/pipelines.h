// The passes that come with this library.
#pragma once

#include <string>
#include <vector>

#include "graphopt/passes/pass.h"

namespace graphopt {

// Makes a model smaller without changing its interface or its results, beyond the order of floating-point arithmetic.
Pipeline DefaultPipeline();

// Runs DefaultPipeline().
absl::Status Optimize(Model& model, PassOptions options = {});

// Each pass of `pipeline` once, in order of first appearance.
std::vector<Pass> PassesOf(const Pipeline& pipeline);

// A pipeline that runs each of `names` once: a pass among `known`, or one of their rules on its own.
absl::StatusOr<Pipeline> SelectPasses(const std::vector<Pass>& known, const std::vector<std::string>& names);

}  // namespace graphopt
