// Makes inputs, and judges types and results.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graphopt/ir/graph.h"

namespace graphopt::fuzz {

// What is strewn among the floats of an input, which otherwise lie between -2 and 2.
enum class Spice : uint8_t { kNone, kZeros, kNonFinite, kHuge };

// For a graph whose inputs are ranked tensors. Each dynamic dim gets a size from `smallest_size` to 6. Dims that only
// share a name get one size in most draws.
std::vector<Datum> RandomInputs(const Graph& graph, uint64_t seed, int64_t smallest_size = 0,
                                Spice spice = Spice::kNone);

// The same with sizes of 0 for half of all seeds, and with every spice in turn.
std::vector<Datum> VariedInputs(const Graph& graph, uint64_t seed);

// Like Interpret, but fails with kInternal if a value of `graph` does not have the type, the dims or the contents that
// were inferred for it, and with kOutOfRange if it casts a float that no integer holds, which ONNX leaves undefined.
absl::StatusOr<std::vector<Datum>> InterpretCheckingTypes(const Graph& graph, absl::Span<const Datum> inputs);

// Whether a Reshape with allowzero gets both a 0 and a -1, which ONNX calls invalid.
bool HasForbiddenTarget(const Graph& graph, absl::Span<const Datum> inputs);

// Whether a failure says that the model has no result for the inputs. Any other is a fault of the interpreter.
bool IsRefusal(const absl::Status& status);

// How `actual` differs from the `expected` results of `graph`. Empty if each element is off by no more than that very
// element moves when every float in the graph is a few roundings off, or overflows a little sooner or later. So a
// comparison near a tie, or a sum that cancels, raises no false alarm.
std::string Disagreement(const Graph& graph, absl::Span<const Datum> inputs, absl::Span<const Datum> expected,
                         absl::Span<const Datum> actual);

}  // namespace graphopt::fuzz
