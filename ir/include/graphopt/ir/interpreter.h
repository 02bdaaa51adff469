// The reference interpreter: simple, independent of every backend, and the oracle for all of them.
#pragma once

#include <vector>

#include "graphopt/ir/graph.h"

namespace graphopt {

// Runs `graph` on one datum for each of its inputs.
absl::StatusOr<std::vector<Datum>> Interpret(const Graph& graph, absl::Span<const Datum> inputs);

// Runs one node on a datum for each operand and capture. A failure names the node.
absl::StatusOr<std::vector<Datum>> Evaluate(const Node& node, absl::Span<const Datum> operands);

// Whether the op has a reference kernel or a decomposition. The nodes of its bodies are not considered.
bool CanEvaluate(const Node& node);

}  // namespace graphopt
