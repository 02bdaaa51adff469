// Follows a batch through a graph.
#pragma once

#include <vector>

#include "graphopt/ir/graph.h"

namespace graphopt {

// Whether an op that keeps the size of `axis` of its first operand still combines the elements along it.
bool WorksAlong(const Node& node, int64_t axis);

// The first axes of `inputs` were of size `old_size`, and are now dynamic. Fails, naming the node, if samples that were
// apart at that size would mix at another. A scalar, such as a loss, may sum them up.
absl::Status CheckSamplesStayApart(const Graph& graph, const std::vector<int>& inputs, int64_t old_size);

}  // namespace graphopt
