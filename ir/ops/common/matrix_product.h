// The one matrix multiplication under the reference's MatMul, Gemm, convolutions and recurrent layers.
#pragma once

#include <cstdint>

namespace graphopt::ops {

// product += left * right, for dense row-major matrices of [rows, depth] and [depth, columns]. Wide is double or
// uint64_t.
template <typename Wide>
void MultiplyAdd(const Wide* left, const Wide* right, Wide* product, int64_t rows, int64_t depth, int64_t columns);

}  // namespace graphopt::ops
