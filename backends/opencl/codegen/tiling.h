// The sizes of the vectors of lanes.cl and the tiles of tiles.cl on a device.
#pragma once

#include "backends/opencl/codegen/kernel_builder.h"
#include "backends/rounding.h"

namespace graphopt::opencl {

// LANES. A GPU has no vectors, but loads four floats as fast as one.
inline int64_t LaneCount(const Limits& limits) {
  return limits.is_cpu ? static_cast<int64_t>(std::bit_floor(std::clamp<uint64_t>(limits.vector_width, 4, 16))) : 4;
}

// SIDE, for a kernel that holds one right tile and `left_tiles` left ones, with `rows` for ROWS.
inline int64_t TileSide(const Limits& limits, int64_t rows, int64_t left_tiles = 1) {
  const int64_t width = LaneCount(limits);
  const auto fits = [&](int64_t side) {
    const int64_t floats = side * (left_tiles * (side * rows + width) + side * width + width);
    return side * side <= limits.max_group_size && floats * int64_t{sizeof(float)} <= limits.local_memory_bytes;
  };
  int64_t side = 16;
  while (side > 1 && !fits(side)) side /= 2;
  return side;
}

inline Grid GridOfTiles(int64_t side, int64_t row_tiles, int64_t column_tiles, int64_t count) {
  return {{row_tiles * side, column_tiles * side, count}, {side, side, 1}};
}

// The fields of a struct in OpenCL C that has its int4s first, then its ints, then its floats.
inline Tensor StructOf(Sizes ints, const std::vector<float>& floats) {
  for (const float value : floats) ints.push_back(std::bit_cast<int32_t>(value));
  ints.resize(4 * CeilDiv(std::ssize(ints), 4));
  return Tensor::FromInts(DType::kInt32, {std::ssize(ints)}, ints);
}

}  // namespace graphopt::opencl
