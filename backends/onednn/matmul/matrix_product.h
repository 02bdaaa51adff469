// Matrix products on this backend's own panel kernel.
#pragma once

#include "backends/onednn/elementwise/epilogue.h"
#include "backends/onednn/kernels.h"

namespace graphopt::onednn {

// result[batch] = activation(left[batch] * right[batch] + bias + residual[batch]), with the operands of a fused op.
// Strides and offsets count floats. Rows of the left factor and of the result are contiguous.
struct MatrixProduct {
  struct Batch {
    int64_t left = 0;
    int64_t right = 0;
  };

  // Some rows of a left factor, and of each `depth` elements from `first` on.
  struct Block {
    int64_t row;
    int64_t rows;
    int64_t first;
    int64_t depth;
  };

  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t left_stride;
  int64_t right_row_stride;
  int64_t right_column_stride;
  // Of the residual too.
  int64_t result_stride = columns;
  // Their results follow each other.
  std::vector<Batch> batches = {{}};
  Epilogue epilogue;
  // If given, the left factor is in no memory, and this writes a block of it, row-major. Only for one batch and
  // constant weights.
  std::function<void(const Buffers&, const Block&, float*)> make_left;
  // As for PackMatrix. Only with constant weights.
  int64_t taps = 1;
};

Kernel CompileMatrixProduct(const Node& node, MatrixProduct product, const CompileContext& context);

// What becomes of packed weights: floats; bfloat16 or float16 where that changes none; the pairs of PairPanel.
enum class Narrowing : uint8_t { kNever, kIfExact, kToPairs };

// A constant matrix as panels, each of which starts `depth` * PanelColumns() elements after the one before. Its
// rows, seen as [depth / taps, taps], are transposed: that gives a convolution's weights channels last. Pairs make the
// depth even.
Tensor PackMatrix(const Tensor& matrix, int64_t row_stride, int64_t column_stride, int64_t depth, int64_t columns,
                  const CompileContext& context, int64_t taps = 1, Narrowing narrowing = Narrowing::kNever);

// Of at most `threads`, as many as pay for their start on this many multiplications, or on reading these weights.
int ThreadsForProduct(int64_t multiplications, int64_t weights, int threads);

}  // namespace graphopt::onednn
