// How the columns of a product become the heads of an attention.
#pragma once

#include <optional>

#include "graphopt/ir/graph.h"

namespace graphopt {

// The size of a head, if `columns` is only read by a Reshape to [batch, sequence, heads, size] that only Transposes
// read.
std::optional<int64_t> SizeOfTransposedHeads(const Value& columns);

}  // namespace graphopt
