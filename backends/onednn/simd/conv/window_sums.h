// The inner loop of a convolution with very few result channels. With channels last, each row of a window is one run
// of memory, so the vectors go along that run and not across the results.
#pragma once

#include <cstdint>

#include "backends/onednn/elementwise/epilogue.h"

namespace graphopt::onednn {

// result[window * channels + channel] = activation(the window's product with that channel's weights + bias + addend).
// Strides count floats.
struct WindowSums {
  int64_t windows;
  int64_t channels;
  // The part of each window that lies within the image.
  int64_t rows;
  int64_t run;
  const float* image;
  int64_t window_stride;
  int64_t image_row_stride;
  const float* weights;
  int64_t weight_channel_stride;
  int64_t weight_row_stride;
  // These two may be null. The addend is laid out like the result, which it may be.
  const float* bias;
  const float* addend;
  const Epilogue* epilogue = &kNoEpilogue;
  float* result;
};

void SumWindows(const WindowSums& sums);

}  // namespace graphopt::onednn
