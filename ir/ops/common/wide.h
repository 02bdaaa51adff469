// Whole tensors as arrays of a wide type, and arithmetic on such types that is defined for every operand.
#pragma once

#include <cmath>
#include <type_traits>
#include <vector>

#include "graphopt/ir/tensor.h"
#include "ir/types/numeric.h"

namespace graphopt {

template <typename Wide>
std::vector<Wide> ToWide(const Tensor& tensor) {
  std::vector<Wide> values(tensor.num_elements());
  if (!values.empty()) LoadElements(tensor.dtype(), tensor.bytes().data(), 1, tensor.num_elements(), values.data());
  return values;
}

template <typename Wide>
Tensor FromWide(DType dtype, Sizes sizes, const std::vector<Wide>& values) {
  Tensor tensor(dtype, std::move(sizes));
  StoreElements(dtype, values.data(), tensor.num_elements(), tensor.mutable_data());
  return tensor;
}

// Integers wrap around in this type.
template <typename Wide>
using Wrapping = std::conditional_t<std::is_integral_v<Wide>, uint64_t, double>;

template <typename Wide>
Wide WrappingAdd(Wide a, Wide b) {
  return static_cast<Wide>(static_cast<Wrapping<Wide>>(a) + static_cast<Wrapping<Wide>>(b));
}

template <typename Wide>
Wide WrappingMul(Wide a, Wide b) {
  return static_cast<Wide>(static_cast<Wrapping<Wide>>(a) * static_cast<Wrapping<Wide>>(b));
}

// NaN wins in these two.
template <typename Wide>
Wide Larger(Wide a, Wide b) {
  return a < b || std::isnan(b) ? b : a;
}

template <typename Wide>
Wide Smaller(Wide a, Wide b) {
  return b < a || std::isnan(b) ? b : a;
}

// A strict weak order, with NaN after everything else.
template <typename Wide>
bool SortsBefore(Wide a, Wide b) {
  return a < b || (std::isnan(b) && !std::isnan(a));
}

}  // namespace graphopt
