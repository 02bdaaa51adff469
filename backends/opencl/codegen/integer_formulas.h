// What the elementwise ops on integers compute, and Cast, in OpenCL C. The others are scalar programs.
#pragma once

#include <string_view>
#include <vector>

#include "graphopt/ir/graph.h"

namespace graphopt::opencl {

std::vector<OpId> OpsWithIntegerFormulas();

// Empty if there is none. $0 is the first operand. An op with any number of operands applies its formula from left to
// right.
std::string_view IntegerFormulaOf(const Node& node);
inline constexpr int kMaxOperandsInFormula = 3;

inline DType ElementType(const Value* value) { return value->type().dtype; }
// That of the operands that the node computes on, which a condition is not.
DType DataType(const Node& node);

}  // namespace graphopt::opencl
