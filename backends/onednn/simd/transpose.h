// Transposes a matrix of four-byte elements.
#pragma once

#include <cstdint>

namespace graphopt::onednn {

// to[row * to_stride + column] = from[column * from_stride + row]. `from` need not be aligned.
void TransposeWords(const void* from, int64_t from_stride, void* to, int64_t to_stride, int64_t rows, int64_t columns);

}  // namespace graphopt::onednn
