// Where ONNX Runtime departs from ONNX's text, or the text says nothing and it has no one answer.
#pragma once

#include <optional>
#include <string_view>

#include "graphopt/ir/model.h"

namespace graphopt::testing {

// The first such place that a run of `graph` meets.
std::optional<std::string_view> FindDeviation(const Graph& graph, absl::Span<const Datum> inputs);

// The same for a run of `model` that it accepts, where we refuse it or it refuses our optimized file.
std::optional<std::string_view> ExplainRefusal(const absl::Status& failure, const Model& model,
                                               absl::Span<const Datum> inputs);

}  // namespace graphopt::testing
