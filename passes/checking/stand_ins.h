// Results for the nodes that the interpreter cannot run, or would not run alike twice.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graphopt/ir/graph.h"

namespace graphopt {

// Whether two runs on these operands may differ.
bool Draws(const Node& node, absl::Span<const Datum> operands);

// Runs a node that draws, with `seed` unless it has one of its own.
absl::StatusOr<std::vector<Datum>> Draw(const Node& node, absl::Span<const Datum> operands, int seed);

// Seeded values for a node without a kernel. Their types are what ONNX's schema or the file says, with the sizes that
// `labels` have in this run. What neither says is guessed from the first operand and from the weights that read them.
absl::StatusOr<std::vector<Datum>> MakeUpResults(const Node& node, absl::Span<const Datum> operands,
                                                 const std::map<std::string, int64_t>& labels, int seed);

}  // namespace graphopt
