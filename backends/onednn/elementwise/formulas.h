// What each elementwise op on floats and bools is as a program.
#pragma once

#include <vector>

#include "backends/onednn/elementwise/program.h"
#include "graphopt/ir/graph.h"

namespace graphopt::onednn {

// The ops that have a formula for some element types.
std::vector<const OpDef*> OpsWithFormulas();

// Whether this one has, for the types of its operands and result.
bool HasFormula(const Node& node);

// For a node that has a formula, or a Cluster of such nodes. Input i is operand i, unless that is one constant number.
Program ProgramOf(const Node& node);

}  // namespace graphopt::onednn
