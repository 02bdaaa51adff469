// Cuts, joins and picks from tensors of any element type along one axis, which must be in range and not negative.
#pragma once

#include <vector>

#include "graphopt/ir/status.h"
#include "graphopt/ir/tensor.h"

namespace graphopt {

// A tensor seen as three axes: all before one axis, that axis, and all after it.
struct AroundAxis {
  AroundAxis(const Sizes& sizes, int64_t axis);

  int64_t Offset(int64_t before, int64_t along, int64_t after = 0) const {
    return (before * length + along) * inner + after;
  }

  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

template <typename T>
std::vector<T> WithAxis(std::vector<T> sizes, int64_t axis, const std::type_identity_t<T>& size) {
  sizes[axis] = size;
  return sizes;
}

template <typename T>
std::vector<T> WithoutAxis(std::vector<T> sizes, int64_t axis) {
  sizes.erase(sizes.begin() + axis);
  return sizes;
}

// Makes a negative index count from the end. Fails if it is out of range.
absl::StatusOr<int64_t> NormalizeIndex(int64_t index, int64_t size);

// The slices at `positions`, which must be in range.
Tensor Take(const Tensor& data, int64_t axis, const Sizes& positions);

// The `length` slices from `start` on.
Tensor Cut(const Tensor& data, int64_t axis, int64_t start, int64_t length);

// Fails if the types differ in more than their size along `axis`. As in ONNX Runtime, a part that is empty along it may
// have any other sizes, since an empty cache is often fed with a batch of 1. If all are empty, the first decides.
absl::StatusOr<Type> ConcatenatedType(const std::vector<Type>& parts, int64_t axis);

// There must be at least one part.
absl::StatusOr<Tensor> Concatenate(const std::vector<Tensor>& parts, int64_t axis);

// The same elements with the axes in another order, as Transpose gives them.
Tensor Transposed(const Tensor& data, const Sizes& permutation);

// The order of axes that moves axis `from` to place `to`.
Sizes MoveAxis(int64_t rank, int64_t from, int64_t to);

// A copy that may be written to.
Tensor Duplicate(const Tensor& data);

}  // namespace graphopt
