// Interprets a graph node by node, in the bodies of If and Loop too.
#pragma once

#include <vector>

#include "graphopt/ir/graph.h"

namespace graphopt::fuzz {

// Sees each value as it is made, and may change it. `operands` are those of its producer; an input has none.
using Hook = absl::FunctionRef<absl::Status(const Value* value, Datum& datum, absl::Span<const Datum> operands)>;

absl::StatusOr<std::vector<Datum>> InterpretWith(const Graph& graph, absl::Span<const Datum> inputs, Hook hook);

}  // namespace graphopt::fuzz
