// Vectorized operations on the channels of pixels. Strides count floats.
#pragma once

#include <cstdint>

namespace graphopt::onednn {

// y[i * channels + j] = x[i * stride + j] * scales[j].
void ScaleChannels(const float* x, int64_t stride, int64_t pixels, int64_t channels, const float* scales, float* y);

// Pixel i of y is a[i * stride], b[i * stride], a[i * stride + 1], b[i * stride + 1] and so on, for `pairs` pairs.
void InterleaveChannels(const float* a, const float* b, int64_t stride, int64_t pixels, int64_t pairs, float* y);

}  // namespace graphopt::onednn
