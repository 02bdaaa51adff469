// Old versions of ops that take more than a respelling to say in today's. They are imported as ops::Opaque, so that
// they are written back as they were, and decomposed when they have to run or move to another opset.
#pragma once

#include "graphopt/ir/builder.h"
#include "graphopt/ir/ops/core.h"

namespace graphopt {

using LegacyDecomposition = absl::StatusOr<Values> (*)(const ops::Opaque& op, const Node& node, Builder& b);

// Null if `op` has none.
LegacyDecomposition FindLegacyDecomposition(const ops::Opaque& op);

}  // namespace graphopt
