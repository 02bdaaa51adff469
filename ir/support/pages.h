// Memory for arenas and packed weights.
#pragma once

#include "graphopt/ir/tensor.h"

namespace graphopt {

// Enough for any vector. The offsets in an arena are multiples of it too.
inline constexpr int64_t kBufferAlignment = 64;

// Zeros, aligned for any vector, and in huge pages if there are many. Throws std::bad_alloc.
Tensor AllocateAligned(DType dtype, Sizes sizes);

// The same with whatever bytes were there, for memory that is about to be written and soon freed. It comes from the
// heap, which has pages at hand that new ones would fault for.
Tensor AllocateUnset(DType dtype, Sizes sizes);

// Reads a byte of each page, so that no later read has to wait for one.
void TouchPages(const Tensor& tensor);

}  // namespace graphopt
