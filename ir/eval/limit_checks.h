// Refuses, before any of it is done, work that is over a model's limits.
#pragma once

#include "ir/eval/work.h"

namespace graphopt {

// Of what the graph's types and constants tell: the size of each tensor, the steps of each node, the trips of loops.
absl::Status CheckLimits(const Graph& graph, const ModelLimits& limits);
// The same of one node, but for its trips.
absl::Status CheckLimits(const Node& node, const ModelLimits& limits);

}  // namespace graphopt
