// What each elementwise op computes, in OpenCL C.
#pragma once

#include <string_view>
#include <vector>

#include "graphopt/ir/graph.h"

namespace graphopt::opencl {

std::vector<const OpDef*> OpsWithFormulas();

// OK, or the reason why not.
absl::Status HasFormula(const Node& node);

// For a node that has one. $0 is the first operand, and $alpha the attribute of that name. An op with any number of
// operands applies its formula from left to right.
std::string_view FormulaOf(const Node& node);
inline constexpr int kMaxOperandsInFormula = 3;

// Whether the node can be part of a Cluster that has a translation.
bool CanJoinCluster(const Node& node);

// A constant of one element is passed as a number, and so is not read.
bool IsRead(const Value* operand);

inline DType ElementType(const Value* value) { return value->type().dtype; }
// That of the operands that the node computes on, which a condition is not.
DType DataType(const Node& node);

// As elements.cl has it; empty for a type that is not there.
std::string_view VectorType(DType dtype);

}  // namespace graphopt::opencl
