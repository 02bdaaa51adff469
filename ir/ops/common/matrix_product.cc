#include "ir/ops/common/matrix_product.h"

#include <algorithm>
#include <cstring>

namespace graphopt::ops {
namespace {

// The sums of one tile stay in registers, and a panel of the right matrix in the first cache.
constexpr int64_t kTile = 4;
constexpr int64_t kPanelDepth = 256;

// Adds to the first `rows` by `columns` places of a tile.
template <typename Wide>
void AddTile(const Wide* left, int64_t left_stride, const Wide* panel, int64_t depth, Wide* product,
             int64_t product_stride, int64_t rows, int64_t columns) {
  using Pair [[gnu::vector_size(2 * sizeof(Wide))]] = Wide;
  const Wide* left_rows[kTile];
  for (int64_t row = 0; row < kTile; ++row) left_rows[row] = left + std::min(row, rows - 1) * left_stride;
  Pair sums[kTile][2] = {};
  for (int64_t k = 0; k < depth; ++k, panel += kTile) {
    const Pair low = {panel[0], panel[1]};
    const Pair high = {panel[2], panel[3]};
#pragma GCC unroll 4
    for (int64_t row = 0; row < kTile; ++row) {
      sums[row][0] += left_rows[row][k] * low;
      sums[row][1] += left_rows[row][k] * high;
    }
  }
  Wide tile[kTile][kTile];
  std::memcpy(tile, sums, sizeof tile);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) product[row * product_stride + column] += tile[row][column];
  }
}

}  // namespace

template <typename Wide>
void MultiplyAdd(const Wide* left, const Wide* right, Wide* product, int64_t rows, int64_t depth, int64_t columns) {
  if (rows == 1) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t column = 0; column < columns; ++column) product[column] += left[k] * right[k * columns + column];
    }
    return;
  }
  Wide panel[kPanelDepth * kTile];
  for (int64_t first = 0; first < depth; first += kPanelDepth) {
    const int64_t length = std::min(kPanelDepth, depth - first);
    for (int64_t column = 0; column < columns; column += kTile) {
      const int64_t width = std::min(kTile, columns - column);
      for (int64_t k = 0; k < length; ++k) {
        const Wide* source = right + (first + k) * columns + column;
#pragma GCC unroll 4
        for (int64_t i = 0; i < kTile; ++i) panel[k * kTile + i] = source[std::min(i, width - 1)];
      }
      for (int64_t row = 0; row < rows; row += kTile) {
        AddTile(left + row * depth + first, depth, panel, length, product + row * columns + column, columns,
                std::min(kTile, rows - row), width);
      }
    }
  }
}

template void MultiplyAdd(const double*, const double*, double*, int64_t, int64_t, int64_t);
template void MultiplyAdd(const uint64_t*, const uint64_t*, uint64_t*, int64_t, int64_t, int64_t);

}  // namespace graphopt::ops
