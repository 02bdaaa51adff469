// Hands the gradients of pooling windows back to the pixels of a channels-last image.
#pragma once

#include <cstdint>

namespace graphopt::onednn {

struct PoolWindows {
  int64_t count;
  // Window i covers the pixels that `pixels` lists from starts[i] up to starts[i + 1], in row-major order.
  const int32_t* starts;
  const int32_t* pixels;
  // Floats from one pixel, or window, to the next, and how many of them to do.
  int64_t stride;
  int64_t channels;
};

// Both functions add to what `dx` holds.
void SpreadToMaxima(const PoolWindows& windows, const float* dy, const float* x, float* dx);
// Each pixel of window i gets shares[i] of its gradient.
void SpreadEvenly(const PoolWindows& windows, const float* dy, const float* shares, float* dx);

}  // namespace graphopt::onednn
