// The parts of a graph that get plans of their own: the bodies of control flow, and single nodes.
#pragma once

#include <functional>
#include <memory>

#include "graphopt/ir/graph.h"

namespace graphopt {

// Runs a graph on a datum for each of its inputs.
using GraphRunner = std::function<absl::Status(absl::Span<const Datum>, std::vector<Datum>&)>;

struct BodyRunner {
  GraphRunner run;
  // Does for such inputs all that a first run does but compute, as far as it can.
  std::function<void(absl::Span<const Datum>)> anticipate;
};

// Leaves one node in each body of an If, a Loop or a Scan in `graph`, which runs what `compile` has made of that body.
// The interpreter then only steps through the control flow.
void CompileBodies(Graph& graph, absl::FunctionRef<BodyRunner(std::shared_ptr<const Graph>)> compile);

// For an If with compiled bodies. A merged decoder takes its other branch in its second run, which is then not held up.
void AnticipateBranches(const Node& node, absl::Span<const Datum> captures);

// A graph of just this node, with an input for each operand, absent ones too.
absl::StatusOr<std::unique_ptr<Graph>> Isolate(const Node& node);

}  // namespace graphopt
