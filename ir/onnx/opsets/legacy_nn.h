// The legacy decompositions of the neural-network ops.
#pragma once

#include "ir/onnx/opsets/legacy.h"

namespace graphopt {

// Null if `op` is none of them.
LegacyDecomposition FindLegacyNnDecomposition(const ops::Opaque& op);

inline Values OperandsOf(const Node& node) { return {node.operands().begin(), node.operands().end()}; }

}  // namespace graphopt
