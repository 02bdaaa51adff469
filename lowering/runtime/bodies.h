// The parts of a graph that get plans of their own: the bodies of control flow, and single nodes.
#pragma once

#include <functional>
#include <memory>

#include "graphopt/ir/graph.h"

namespace graphopt {

// Runs a graph on a datum for each of its inputs.
using GraphRunner = std::function<absl::Status(absl::Span<const Datum>, std::vector<Datum>&)>;

// Leaves one node in each body of an If, a Loop or a Scan in `graph`, which runs what `compile` has made of that body.
// The interpreter then only steps through the control flow.
void CompileBodies(Graph& graph, absl::FunctionRef<GraphRunner(std::shared_ptr<const Graph>)> compile);

// A graph of just this node, with an input for each operand, absent ones too.
absl::StatusOr<std::unique_ptr<Graph>> Isolate(const Node& node);

}  // namespace graphopt
