// One row of a convolution that is depthwise or has small groups, with channels last, for one panel of channels.
#pragma once

#include <array>
#include <cstdint>

#include "backends/onednn/elementwise/epilogue.h"

namespace graphopt::onednn {

// The most rows and columns that a window has.
inline constexpr int64_t kMaxTaps = 7;

// Strides between pixels count floats.
struct DepthwiseRow {
  // Along the row: 3, 5 or 7 taps; a stride of 1, or of 2 without dilation; at each end at most half a window of pads.
  int64_t taps;
  int64_t stride;
  int64_t dilation;
  int64_t left_pad;
  int64_t image_width;
  int64_t result_width;
  int64_t channels;
  // The rows of the window that lie within the image.
  std::array<const float*, kMaxTaps> rows;
  int64_t num_rows;
  int64_t image_stride;
  // A panel with a row for each tap, starting with the first tap of rows[0].
  const float* weights;
  // Null, or one for each channel.
  const float* bias;
  const Epilogue* epilogue = &kNoEpilogue;
  float* result;
  int64_t result_stride;
  // With 3 taps, each channel may read all those of its group. That is a power of two, and at most a vector. The panel
  // then has rows for each member of a group, which start `member_stride` floats apart.
  int64_t group = 1;
  int64_t member_stride = 0;
};

void ConvolveDepthwise(const DepthwiseRow& row);

}  // namespace graphopt::onednn
