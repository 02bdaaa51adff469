// Walks and copies tensors through strides, which count elements. Every op that only moves data is one or a few such
// copies, whatever its element type.
#pragma once

#include "absl/functional/function_ref.h"
#include "graphopt/ir/status.h"
#include "graphopt/ir/tensor.h"

namespace graphopt {

Sizes RowMajorStrides(const Sizes& sizes);

// The strides at which a row-major tensor of `sizes` is read when it is broadcast to rank `rank`: 0 where it repeats.
Sizes BroadcastStrides(const Sizes& sizes, int64_t rank);

// The shape that both broadcast to.
absl::StatusOr<Dims> BroadcastDims(const Dims& a, const Dims& b);

// A run of `length` elements in each of several arrays.
struct Row {
  Sizes offsets;
  Sizes strides;
  int64_t length = 1;
};

// Covers an index space of `sizes` in row-major order, with rows as long as the arrays' `strides` allow.
void ForEachRow(const Sizes& sizes, const std::vector<Sizes>& strides, absl::FunctionRef<void(const Row&)> visit);

// Steps `index` to the next one within `sizes` in row-major order; false once it has wrapped around to the first.
bool Advance(Sizes& index, const Sizes& sizes);

// A box within a tensor's elements. Strides may be zero or negative.
struct Window {
  int64_t offset = 0;
  Sizes strides;
};

// Both windows have `sizes`, and must lie within their tensors.
void CopyWindow(const Tensor& source, const Window& from, Tensor& target, const Window& to, const Sizes& sizes);

// A new tensor that holds a window of `source`.
Tensor ReadWindow(const Tensor& source, const Window& from, const Sizes& sizes);

// Copies `count` adjacent elements.
void CopyElements(const Tensor& source, int64_t from, Tensor& target, int64_t to, int64_t count);

// Tensors of one type and shape, side by side along a new first axis. There must be at least one.
absl::StatusOr<Tensor> Stack(const std::vector<Tensor>& tensors);

}  // namespace graphopt
