// A graph in the language of Graphviz.
#pragma once

#include <string>

#include "graphopt/ir/graph.h"

namespace graphopt::cli {

// Constants are listed in the nodes that read them, and each body is a cluster.
std::string ToDot(const Graph& graph);

}  // namespace graphopt::cli
