// Refuses, before any of it is done, work that is over a model's limits.
#pragma once

#include "graphopt/ir/graph.h"
#include "graphopt/ir/limits.h"

namespace graphopt {

// Of what the graph's types and constants tell: the size of each tensor, and the trips of loops.
absl::Status CheckDemands(const Graph& graph, const ModelLimits& limits);

// `what` is the subject of the message.
absl::Status CheckMemory(std::string_view what, int64_t bytes, const ModelLimits& limits);

}  // namespace graphopt
