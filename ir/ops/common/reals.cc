#include "ir/ops/common/reals.h"

#include <algorithm>
#include <cmath>

#include "ir/types/numeric.h"

namespace graphopt::ops {

Reals::Reals(const Tensor& tensor) {
  if (tensor.dtype() == DType::kFloat32) {
    floats_ = tensor.values<float>().data();
  } else {
    doubles_ = tensor.ToDoubles();
  }
}

void ReadReals(const Tensor& source, int64_t offset, absl::Span<double> values) {
  LoadElements(source.dtype(), source.bytes().data() + offset * ElementSize(source.dtype()), 1, std::ssize(values),
               values.data());
}

void WriteReals(absl::Span<const double> values, Tensor& target, int64_t offset) {
  StoreElements(target.dtype(), values.data(), std::ssize(values),
                static_cast<char*>(target.mutable_data()) + offset * ElementSize(target.dtype()));
}

std::vector<double> RealsOr(const EvalContext& c, int operand, int64_t count, double otherwise) {
  return c.has(operand) ? c.tensor(operand).ToDoubles() : std::vector<double>(count, otherwise);
}

double RoundAndSaturate(double value, DType dtype) {
  const double range = std::ldexp(1.0, BitWidth(dtype));
  const double lowest = IsUnsigned(dtype) ? 0 : -range / 2;
  const double highest = std::floor(std::nextafter(lowest + range, 0.0));
  return std::fmin(std::fmax(std::nearbyint(value), lowest), highest);
}

int64_t CountBetween(const Sizes& sizes, int64_t first, int64_t last) {
  int64_t count = 1;
  for (int64_t axis = first; axis < std::min(last, std::ssize(sizes)); ++axis) count *= sizes[axis];
  return count;
}

}  // namespace graphopt::ops
