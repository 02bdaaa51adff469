// Inference does not fail within a body, since exporters leave nodes there that are only right for the shapes at which
// they run. This finds what no shape can make right.
#pragma once

#include "graphopt/ir/graph.h"

namespace graphopt {

// Fails for a body with the wrong number of inputs, and for an axis out of range in one that any input may reach.
absl::Status CheckBodies(const Graph& graph);

}  // namespace graphopt
