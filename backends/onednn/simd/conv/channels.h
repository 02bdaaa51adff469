// Vectorized operations on the channels of pixels and of weights. Strides count floats.
#pragma once

#include <cstdint>

namespace graphopt::onednn {

// Row i of y is row i of the panel times scales[i]. The width is whole vectors.
void ScalePanel(const float* panel, int64_t depth, int64_t width, const float* scales, float* y);

// Pixel i of y is a[i * stride], b[i * stride], a[i * stride + 1], b[i * stride + 1] and so on, for `pairs` pairs.
void InterleaveChannels(const float* a, const float* b, int64_t stride, int64_t pixels, int64_t pairs, float* y);

}  // namespace graphopt::onednn
