// The normalization of some pixels of a channels-last batch and its gradient, with a Relu and a dropout if they follow.
#pragma once

#include <optional>

#include "backends/onednn/simd/training/dropout.h"

namespace graphopt::onednn {

// y = dropout(relu((x - mean) * factor + bias)), with one of each for each channel.
struct BatchNorm {
  const float* x;
  int64_t channels;
  // The pixels of one image.
  int64_t plane;
  const float* means;
  const float* factors;
  // The gradient reads these only if it `rectifies`.
  const float* biases;
  bool rectifies;
  // A dropout can only follow the Relu.
  std::optional<DropoutDraw> dropout;
};

// Each is given whole tensors, and does the pixels from `begin` to `end`.

void NormalizePixels(const BatchNorm& norm, int64_t begin, int64_t end, float* y);

// With g the gradient of the normalized x, it gives the sum of g for each channel, then that of g * (x - mean).
void SumNormGradients(const BatchNorm& norm, const float* dy, int64_t begin, int64_t end, float* sums);

// dx = (g - offset - (x - mean) * slope) * factor. `dx` may be `dy` or x.
void FinishNormGradients(const BatchNorm& norm, const float* dy, int64_t begin, int64_t end, const float* offsets,
                         const float* slopes, float* dx);

}  // namespace graphopt::onednn
