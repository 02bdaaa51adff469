// What elementwise ops do to symbolic contents. A bool is 0, 1 or Unknown.
#pragma once

#include <string_view>

#include "graphopt/ir/type.h"

namespace graphopt::ops {

// From one element of each operand to one of the result.
using SymbolicFormula = Dim (*)(const Dims& x);

// Null if the op has none.
SymbolicFormula FindSymbolicFormula(std::string_view op);

Dim FromAnswer(Answer answer);

// Makes Unknown each element that may wrap around in the element type, given that an axis is shorter than 2^31.
void ForgetOverflows(Type& type);

}  // namespace graphopt::ops
