// Inputs that hold NaN, infinities and the ends of each type's range.
#pragma once

#include <random>

#include "graphopt/ir/tensor.h"

namespace graphopt::testing {

enum class Inputs : uint8_t { kOrdinary, kSpecial };

// Special values come first, so that two operands that are broadcast against each other meet in every pair.
Tensor MakeInput(const Type& type, Inputs kind, std::mt19937_64& random);

}  // namespace graphopt::testing
