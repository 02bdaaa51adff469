// Converts elements to and from the three wide types that reference kernels compute in: double for every float type,
// uint64_t for unsigned integers and int64_t for the rest. This is the only dispatch on element types that most
// kernels need.
#pragma once

#include <cstdint>

#include "graphopt/ir/dtype.h"

namespace graphopt {

// Whether the functions below take `dtype`: everything but strings and complex numbers.
inline bool IsNumeric(DType dtype) { return IsFloat(dtype) || IsInteger(dtype) || dtype == DType::kBool; }

// Reads `count` elements that lie `stride` elements apart. `source` may be unaligned.
template <typename Wide>
void LoadElements(DType dtype, const void* source, int64_t stride, int64_t count, Wide* out);

// Writes `count` adjacent elements. Floats round to nearest even. Integers take the low bits of the value, truncated
// toward zero. With `saturate`, 8-bit floats turn what is too large into their largest value, not NaN or infinity.
template <typename Wide>
void StoreElements(DType dtype, const Wide* values, int64_t count, void* target, bool saturate = true);

// Calls `function` with a zero of the wide type for `dtype`.
template <typename Function>
auto WithWideType(DType dtype, Function function) {
  if (IsFloat(dtype)) return function(double{});
  return IsUnsigned(dtype) ? function(uint64_t{}) : function(int64_t{});
}

}  // namespace graphopt
