// Replaces the calls of a model's own functions by their bodies.
#pragma once

#include "onnx/onnx_pb.h"

namespace graphopt {

// Throws, as ONNX does, if a function calls itself.
void InlineLocalFunctions(onnx::ModelProto& model);

}  // namespace graphopt
