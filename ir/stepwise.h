// The reference interpreter, for a caller that needs to see inside a run.
#pragma once

#include <vector>

#include "graphopt/ir/graph.h"

namespace graphopt {

using NodeVisitor = absl::FunctionRef<void(const Node&, absl::Span<const Datum> operands, std::vector<Datum>& results)>;

// Like Interpret, but `visit` sees each node of `graph` itself that runs, and may change its results.
absl::StatusOr<std::vector<Datum>> InterpretStepwise(const Graph& graph, absl::Span<const Datum> inputs,
                                                     NodeVisitor visit);

}  // namespace graphopt
