// Looks for NaN and infinities.
#pragma once

#include "graphopt/ir/tensor.h"

namespace graphopt {

// Of `count` float32s, which need not be aligned.
bool AreFinite(const void* floats, int64_t count);

// True for any tensor that is not of floats.
bool IsAllFinite(const Tensor& tensor);

}  // namespace graphopt
