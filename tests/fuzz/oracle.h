// Judges types and results by the reference interpreter.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graphopt/ir/graph.h"

namespace graphopt::fuzz {

// For a graph whose inputs are ranked tensors. Each dynamic dim gets a size from `smallest_size` to 6.
std::vector<Datum> RandomInputs(const Graph& graph, uint64_t seed, int64_t smallest_size = 0);

// Like Interpret, but fails with kInternal if a value of `graph` does not have the type, the dims or the contents that
// were inferred for it. Inference takes a computed size in a Reshape's target at its word, so a run in which such a
// size is 0, and is read as "copy the data's", counts as one that the graph cannot take.
absl::StatusOr<std::vector<Datum>> InterpretCheckingTypes(const Graph& graph, absl::Span<const Datum> inputs);

// How `actual` differs from the `expected` results of `graph`; empty if by no more than those change when each of its
// floats is a few roundings off. So a comparison near a tie, or a sum that cancels, raises no false alarm. If
// float16 overflows in the run, only the elements that are expected to be finite count.
std::string Disagreement(const Graph& graph, absl::Span<const Datum> inputs, absl::Span<const Datum> expected,
                         absl::Span<const Datum> actual);

}  // namespace graphopt::fuzz
