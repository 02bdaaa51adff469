// Splits a graph where it stops being known well enough for a plan.
#pragma once

#include <memory>

#include "lowering/passes.h"

namespace graphopt {

// Three graphs that run in turn and together do what one did. They share a list of values, which starts as the inputs
// of that graph; the outputs of each are appended to it.
struct Segments {
  struct Part {
    // Null if it would have no nodes.
    std::unique_ptr<Graph> graph;
    // Positions in the list of values.
    std::vector<size_t> inputs;
  };

  // All nodes that can be planned now.
  Part planned;
  // The nodes that are not plannable. The interpreter runs these.
  Part dynamic;
  // What depends on them, and is split again once their results are there. Its outputs are the graph's.
  Part rest;
  // Without a rest, the positions of the graph's outputs.
  std::vector<size_t> outputs;
};

absl::StatusOr<Segments> SplitIntoSegments(const Graph& graph, PlanKind kind);

}  // namespace graphopt
