// Reads and writes tensors as doubles, for the kernels that do not want a second copy of a large image.
#pragma once

#include <vector>

#include "graphopt/ir/op_context.h"

namespace graphopt::ops {

// The elements of a numeric tensor, which must outlive this. float32 is read in place.
class Reals {
 public:
  explicit Reals(const Tensor& tensor);

  double operator[](int64_t index) const { return floats_ ? floats_[index] : doubles_[index]; }

 private:
  const float* floats_ = nullptr;
  std::vector<double> doubles_;
};

// Fills `values` with the elements from `offset` on.
void ReadReals(const Tensor& source, int64_t offset, absl::Span<double> values);
void WriteReals(absl::Span<const double> values, Tensor& target, int64_t offset);

// The elements of an optional operand, or `count` times `otherwise`.
std::vector<double> RealsOr(const EvalContext& c, int operand, int64_t count, double otherwise = 0);

// The value of an integer type that is nearest to `value`, with ties to even. NaN gives the lowest.
double RoundAndSaturate(double value, DType dtype);

// The product of sizes[first], ..., sizes[last - 1]; to the end by default.
int64_t CountBetween(const Sizes& sizes, int64_t first, int64_t last = INT64_MAX);

}  // namespace graphopt::ops
