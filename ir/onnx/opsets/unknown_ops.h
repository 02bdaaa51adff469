// Tells the ops that nobody here understands. They keep their names, their declared types and their bodies.
#pragma once

#include "graphopt/ir/ops/core.h"
#include "ir/onnx/opsets/conformance.h"

namespace graphopt {

// Whether the op has neither a struct nor a schema. Such an op may read its bodies in any way, so no pass enters them.
inline bool IsUnknown(const Operator& op) { return op.Is<ops::Opaque>() && !FindSchema(op); }

}  // namespace graphopt
