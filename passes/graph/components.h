// Cuts a set of nodes into the parts that hang together.
#pragma once

#include <vector>

#include "graphopt/ir/graph.h"

namespace graphopt {

using Component = std::vector<Node*>;

// Two nodes belong together if they read or give one value, and `links` holds for it at both. Each component keeps the
// order of `nodes`, and the components are in the order of their first nodes.
std::vector<Component> ConnectedComponents(const std::vector<Node*>& nodes,
                                           absl::FunctionRef<bool(const Node&, const Value&)> links);

}  // namespace graphopt
