// What each elementwise op on floats and bools is as a scalar program. Both backends emit these.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "graphopt/ir/graph.h"
#include "lowering/scalar/program.h"

namespace graphopt::scalar {

// The ops that have a formula for some element types.
std::vector<OpId> OpsWithFormulas();

// Whether this one has, for the types of its operands and result.
bool HasFormula(const Node& node);

// The result of a node that has a formula, before it is rounded to the result's type.
Term FormulaOf(const Node& node, absl::FunctionRef<Term(const Value*)> term_of);

// For a node that has a formula, or a Cluster of such nodes. Input i is operand i, unless that is one constant number.
Program ProgramOf(const Node& node);

}  // namespace graphopt::scalar
