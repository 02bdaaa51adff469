// Computes nodes at compile time, and says what that does to the size of the constants.
#pragma once

#include <vector>

#include "graphopt/ir/graph.h"
#include "ir/eval/work.h"

namespace graphopt {

// About what a node takes in a file, so that this much growth is none.
inline constexpr int64_t kFreeGrowth = 128;

// The bytes that rewrites may add to the constants of `graph`, unless the options give a limit.
int64_t DefaultGrowth(const Graph& graph);

// Whether the node is of a kind that is folded, once its operands are constants.
bool IsOfFoldableKind(const Node& node);
// Whether it is of such a kind, and all its operands are constants.
bool IsFoldable(const Node& node);

// What folding may spend on constants that take this many bytes. Otherwise a few bytes of model could ask for any
// amount of memory and time before the limit on growth gets to refuse the result.
Work FoldingAllowance(int64_t stored_bytes);

// The results of a foldable node. Fails if they are over that allowance, or if the node would fail at run time.
absl::StatusOr<std::vector<Tensor>> Fold(const Node& node);
// Computes the node on `operands` in place of its own.
absl::StatusOr<std::vector<Tensor>> Fold(const Node& node, const std::vector<Datum>& operands);

// Of a static type. Small enough to be summed.
int64_t BytesOf(const Type& type);

// Whether a constant goes away with `uses` of its uses, also from the graph that it is captured from.
bool GoesAwayWith(const Value& constant, int64_t uses);

}  // namespace graphopt
