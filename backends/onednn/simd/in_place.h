// The inner loops of products that are too thin to pay for packing a panel.
#pragma once

#include "backends/onednn/simd/panel.h"

namespace graphopt::onednn {

// For a depthwise convolution. As MultiplyPanel, but each column of `left` meets only its own weights: the panel has a
// row of `columns` floats for each tap, of any length. `depth` is not used.
void MultiplyChannels(const PanelProduct& product);

// The product of a few rows with `count` rows of `length` floats in `matrix`, such as cached keys or values. Strides
// count floats.
struct ThinProduct {
  int64_t rows;
  const float* left;
  int64_t left_stride;
  const float* matrix;
  int64_t matrix_stride;
  int64_t count;
  int64_t length;
  float* result;
  int64_t result_stride;
};

// result = left * the transpose of the matrix.
void DotWithRows(const ThinProduct& product);
// result = left * the matrix.
void WeighRows(const ThinProduct& product);

}  // namespace graphopt::onednn
