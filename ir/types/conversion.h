// Gives a user's numbers the element type that a model takes.
#pragma once

#include "graphopt/ir/status.h"
#include "graphopt/ir/tensor.h"

namespace graphopt {

// Fails, naming the first such value, if one would change by more than a float's rounding. A tensor that is not of
// numbers, or is not meant to be, stays as it is.
absl::StatusOr<Tensor> ConvertNumbers(const Tensor& tensor, DType dtype);

}  // namespace graphopt
