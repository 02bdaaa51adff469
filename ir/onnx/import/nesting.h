// Bounds how deep a file nests, before code that recurses on it gets to see it.
#pragma once

#include <string_view>

#include "graphopt/ir/limits.h"
#include "graphopt/ir/status.h"
#include "onnx/onnx_pb.h"

namespace graphopt {

// For ONNX's text parser: fails if brackets nest deeper than any limit allows.
absl::Status CheckBrackets(std::string_view text);

absl::Status CheckNesting(const onnx::GraphProto& graph, const ModelLimits& limits);

}  // namespace graphopt
