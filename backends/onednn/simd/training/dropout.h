// KeyedDropout on a run of floats.
#pragma once

#include <array>
#include <cstdint>

namespace graphopt::onednn {

// What the op makes of its attributes and its key.
struct DropoutDraw {
  std::array<uint32_t, 2> seeds;
  uint32_t threshold;
  float scale;
  // It is added to all positions.
  int64_t first_position;
};

// The row-major position of x[i] is position + i * step. `y` may be `x`.
void DropRun(const DropoutDraw& draw, const float* x, int64_t count, int64_t position, int64_t step, float* y);

}  // namespace graphopt::onednn
