// Lists of axes and permutations.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "graphopt/ir/dim.h"
#include "graphopt/ir/status.h"

namespace graphopt {

// Makes negative axes positive, keeping their order. Fails if one is out of range or repeated.
inline absl::StatusOr<Sizes> NormalizeAxes(Sizes axes, int64_t rank) {
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    if (axis < -rank || axis >= rank) return Invalid("axis ", axis, " is out of range for rank ", rank);
    if (axis < 0) axis += rank;
    if (seen[axis]) return Invalid("axis ", axis, " is given twice");
    seen[axis] = true;
  }
  return axes;
}

// 0, 1, ..., rank - 1.
inline Sizes AllAxes(int64_t rank) {
  Sizes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

inline bool Contains(const Sizes& axes, int64_t axis) { return std::ranges::find(axes, axis) != axes.end(); }

// Element i of the result is items[permutation[i]], which is how Transpose orders its dims.
template <typename T>
std::vector<T> Permute(const std::vector<T>& items, const Sizes& permutation) {
  std::vector<T> permuted;
  permuted.reserve(permutation.size());
  for (const int64_t source : permutation) permuted.push_back(items[source]);
  return permuted;
}

inline Sizes Inverse(const Sizes& permutation) {
  Sizes inverse(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) inverse[permutation[i]] = i;
  return inverse;
}

inline Dims ReducedDims(const Dims& dims, const Sizes& axes, bool keepdims) {
  Dims reduced;
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
    if (keepdims || !Contains(axes, axis)) reduced.push_back(Contains(axes, axis) ? 1 : dims[axis]);
  }
  return reduced;
}

}  // namespace graphopt
