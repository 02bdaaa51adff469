// Finds the nodes that float16 does not suit, from what their values mean.
#pragma once

#include <string>
#include <vector>

#include "graphopt/ir/graph.h"
#include "ir/support/hash_map.h"

namespace graphopt {

// The nodes of `graph` and its bodies that must stay float32, with those that `names` name as ops or as nodes. Fails if
// one of those names nothing.
absl::StatusOr<HashSet<const Node*>> FindFloat32Nodes(const Graph& graph, const std::vector<std::string>& names);

// Whether the operand says where to sample, and may be float32 beside data in float16.
bool IsCoordinate(const Node& node, int operand);

}  // namespace graphopt
