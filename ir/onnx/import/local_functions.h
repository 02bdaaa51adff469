// Replaces the calls of a model's own functions by their bodies.
#pragma once

#include "graphopt/ir/limits.h"
#include "graphopt/ir/status.h"
#include "onnx/onnx_pb.h"

namespace graphopt {

// `model` lies in an arena. Throws, as ONNX does, if a function calls itself.
absl::Status InlineLocalFunctions(onnx::ModelProto& model, const ModelLimits& limits);

}  // namespace graphopt
