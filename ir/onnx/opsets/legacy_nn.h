// The legacy decompositions of the neural-network ops.
#pragma once

#include "ir/onnx/opsets/legacy.h"

namespace graphopt {

// Null if `op` is none of them.
LegacyDecomposition FindLegacyNnDecomposition(const ops::Opaque& op);

}  // namespace graphopt
