// The statistics of the channels of a piece of an image, and its normalization by them.
#pragma once

#include <cstdint>

namespace graphopt::onednn {

// A piece is `pixels` rows of `channels` floats. For each channel: the sum of the squared distances from its mean.
void SumSquaredDeviations(const float* x, int64_t pixels, int64_t channels, const float* means, float* sums);

// y = (x - mean) * factor + bias, with one of each for each channel. `y` may be `x`.
void Standardize(const float* x, int64_t pixels, int64_t channels, const float* means, const float* factors,
                 const float* biases, float* y);

}  // namespace graphopt::onednn
