#include "ir/ops/common/expr.h"

#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/axes.h"
#include "ir/types/numeric.h"

namespace graphopt {
namespace {

// The size of one axis, as a scalar.
Expr SizeOf(Expr x, int64_t axis) { return x.Shape().Apply(ops::Gather{}, Expr(x.builder(), x.builder().Int(axis))); }

}  // namespace

Expr Expr::CastTo(DType dtype) const { return this->dtype() == dtype ? *this : Apply(ops::Cast{dtype}); }

Expr Expr::Widened() const { return dtype() == DType::kFloat64 ? *this : CastTo(DType::kFloat32); }

Expr Expr::Shape() const { return Apply(ops::Shape{}); }

Expr Expr::Shape(const Sizes& axes) const { return Shape().Apply(ops::Gather{}, axes); }

Expr Expr::Places(int64_t axis) const {
  const Expr size = SizeOf(*this, axis);
  return size.Operand(0).Apply(ops::Range{}, size, 1);
}

Expr Expr::Count(const Sizes& axes) const {
  Expr count;
  for (const int64_t axis : axes) count = count ? count * SizeOf(*this, axis) : SizeOf(*this, axis);
  return count ? count.CastTo(dtype()) : Operand(1);
}

Expr Expr::Filled(Expr shape, double number) const {
  // This fails the builder.
  if (!IsNumeric(dtype())) return Operand(number);
  return shape.Apply(ops::ConstantOfShape{Tensor::Scalar(dtype(), number).Reshaped({1})});
}

Expr Expr::Flattened() const { return Apply(ops::Reshape{}, Sizes{-1}); }

Expr Expr::ReshapedLike(Expr other) const {
  const auto may_be_zero = [](const Dim& dim) { return !dim.is_static() || dim == 0; };
  return Apply(ops::Reshape{.allowzero = std::ranges::any_of(other.dims(), may_be_zero)}, other.Shape());
}

Expr Expr::Unsqueezed(const Sizes& axes) const { return axes.empty() ? *this : Apply(ops::Unsqueeze{}, axes); }

Expr Expr::Sum(const Sizes& axes, bool keepdims) const {
  return axes.empty() ? *this : Apply(ops::ReduceSum{keepdims}, axes);
}

Expr Expr::Mean(const Sizes& axes, bool keepdims) const {
  return axes.empty() ? *this : Apply(ops::ReduceMean{keepdims}, axes);
}

Expr Expr::Along(int64_t axis, int64_t rank) const { return Unsqueezed(AxesFrom(1, rank - axis)); }

Expr Concatenate(const std::vector<Expr>& parts, int64_t axis) {
  Values values;
  for (const Expr& part : parts) values.push_back(part.value());
  Builder& builder = parts.front().builder();
  return {builder, builder.Add(ops::Concat{axis}, values)};
}

Sizes AxesFrom(int64_t first, int64_t rank) {
  Sizes axes;
  for (int64_t axis = first; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

Sizes AxesBut(int64_t axis, int64_t rank) {
  Sizes axes = AllAxes(rank);
  std::erase(axes, axis);
  return axes;
}

}  // namespace graphopt
