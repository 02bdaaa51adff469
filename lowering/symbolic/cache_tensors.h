// Tensors that a caller hands back to the next run, as it does the keys and values of a decoder. No element of one that
// was given out ever changes.
//
// For a `past` from elsewhere, these give a plain copy. One that came from here shows that the caller hands results
// back. The results are then scattered tensors, which the caller only reads, and so later ones need no copy.
#pragma once

#include "graphopt/ir/tensor.h"
#include "ir/ops/movement/tensor_scatter.h"

namespace graphopt {

struct CacheTensor {
  Tensor tensor;
  // Where its elements lie, for the caller to write the new ones.
  char* first;
  Sizes strides;
};

// A tensor of `sizes` that starts with the elements of `past` along `axis`, if that has any. It must not be empty. A
// scattered one is the start of a longer buffer, which the next ones share unless a longer tensor in it is still alive.
CacheTensor Lengthen(const Tensor& past, int64_t axis, const Sizes& sizes);

// A row-major tensor that equals `past` outside the targets of `moves`. Scattered ones take turns in two buffers: once
// nothing holds the one before `past`, it catches up on what it has missed.
CacheTensor CopyToAmend(const Tensor& past, const std::vector<ops::TensorScatter::Move>& moves);

}  // namespace graphopt
