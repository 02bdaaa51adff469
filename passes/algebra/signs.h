// What is known about the signs of floats, and where the sign of a zero matters.
#pragma once

#include "graphopt/ir/graph.h"

namespace graphopt {

// Whether provably no element is below 0, or is -0.
bool HasNoMinus(const Value& value);

// Whether a -0 in `value` may lead to another number than a 0 does, as when something is divided by it.
bool MayShowSignOfZero(const Value& value);

}  // namespace graphopt
