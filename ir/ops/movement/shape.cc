#include "graphopt/ir/ops/shape.h"

#include <algorithm>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/graph/inference.h"
#include "ir/ops/common/along_axis.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/ops/common/strided.h"
#include "ir/types/symbols.h"

namespace graphopt::ops {
namespace {

template <typename T>
std::vector<T> SliceDims(const std::vector<T>& dims, const Shape& shape) {
  const int64_t rank = std::ssize(dims);
  const auto clamp = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = clamp(shape.start);
  return {dims.begin() + start, dims.begin() + std::max(start, clamp(shape.end.value_or(rank)))};
}

absl::Status EvaluateReshape(EvalContext& c) {
  if (!c.result_type().is_static()) return Invalid("the new shape is not determined");
  return c.Yield(c.tensor(0).Reshaped(c.result_sizes()));
}

// What the -1 beside `others` stands for. Equal dims cancel first, which keeps sums and quotients in one piece.
Dim Wildcard(Dims data, const Dims& others, bool allowzero) {
  const auto is_positive = [](const Dim& dim) { return dim.AtLeast(1) == Answer::kYes; };
  // ONNX forbids a 0 there. With allowzero, ONNX Runtime leaves the zeros out on both sides.
  const bool may_skip_zeros = allowzero && !std::ranges::all_of(others, is_positive);
  Dims rest;
  for (const Dim& dim : others) {
    const auto twin = std::ranges::find(data, dim);
    if (twin == data.end()) {
      rest.push_back(dim);
    } else {
      data.erase(twin);
    }
  }
  if (std::ranges::count(others, 0) > 0) std::erase(data, Dim(0)), std::erase(rest, Dim(0));
  if (may_skip_zeros && !(std::ranges::all_of(data, is_positive) && std::ranges::all_of(rest, is_positive))) {
    return Dim::Unknown();
  }
  return Dim::FloorDiv(Product(data), Product(rest));
}

}  // namespace

absl::Status Shape::Infer(InferContext& c) const {
  if (!c.type(0).is_ranked()) return c.Yield(DType::kInt64, {Dim::Unknown()});
  const Dims dims = SliceDims(c.dims(0), *this);
  return c.Yield({DType::kInt64, Dims{std::ssize(dims)}, Container::kTensor, dims});
}

absl::Status Shape::Evaluate(EvalContext& c) const {
  return c.Yield(Tensor::Ints(SliceDims(c.tensor(0).sizes(), *this)));
}

absl::Status Size::Infer(InferContext& c) const {
  const Dim count = c.type(0).is_ranked() ? Product(c.dims(0)) : Dim::Unknown();
  return c.Yield({DType::kInt64, Dims{}, Container::kTensor, Dims{count}});
}

absl::Status Size::Evaluate(EvalContext& c) const {
  return c.Yield(Tensor::FromInts(DType::kInt64, {}, {c.tensor(0).num_elements()}));
}

absl::Status Reshape::Infer(InferContext& c) const {
  std::optional<Dims> target = c.contents(1);
  if (!target) return c.Yield(Type{c.dtype(0)});
  const auto mismatch = [&] {
    return Invalid(c.type(0).ToString(), " cannot be reshaped to ", ToString(*c.contents(1)));
  };
  std::optional<int64_t> wildcard;
  // The axes whose entry may turn out to be 0, and then copy a dim that is not.
  Sizes doubtful;
  for (int64_t axis = 0; axis < std::ssize(*target); ++axis) {
    Dim& dim = (*target)[axis];
    if (dim == -1 && !wildcard) {
      wildcard = axis;
    } else if (dim == 0 && !allowzero) {
      if (axis >= c.rank(0)) return mismatch();
      dim = c.type(0).dim(axis);
    } else if (dim.AtLeast(0) != Answer::kYes && std::ranges::count(c.dims(0), dim) == 0) {
      if (dim.is_static()) return mismatch();
      dim = Dim::Unknown();
    } else if (!allowzero && axis < c.rank(0) && !VanishesWith(c.type(0).dim(axis), dim)) {
      doubtful.push_back(axis);
    }
  }
  for (const int64_t axis : doubtful) (*target)[axis] = Dim::Unknown();
  if (wildcard) {
    const Dims others = WithoutAxis(*target, *wildcard);
    if (!allowzero && std::ranges::count(others, 0) > 0) return mismatch();
    (*target)[*wildcard] = Wildcard(c.dims(0), others, allowzero);
  } else if (doubtful.size() == 1) {
    // The one size in doubt follows from the number of elements.
    const Dims others = WithoutAxis(*target, doubtful[0]);
    const Dim entry = (*c.contents(1))[doubtful[0]];
    if (Product(others).AtLeast(1) == Answer::kYes && Product(others) * entry == Product(c.dims(0))) {
      (*target)[doubtful[0]] = entry;
    }
  }
  const Dim before = Product(c.dims(0));
  const Dim after = Product(*target);
  if (before.is_static() && after.is_static() && before != after) return mismatch();
  return c.Yield(c.dtype(0), *std::move(target));
}

absl::Status Reshape::Evaluate(EvalContext& c) const { return EvaluateReshape(c); }

void Flatten::Normalize(const InferContext& c) { c.NormalizeAxis(axis); }

absl::Status Flatten::Infer(InferContext& c) const {
  if (axis != c.rank(0)) ABSL_RETURN_IF_ERROR(c.CheckAxis(axis));
  const Dims& dims = c.dims(0);
  return c.Yield(c.dtype(0),
                 {Product({dims.begin(), dims.begin() + axis}), Product({dims.begin() + axis, dims.end()})});
}

absl::Status Flatten::Evaluate(EvalContext& c) const { return EvaluateReshape(c); }

absl::Status Squeeze::Infer(InferContext& c) const {
  std::optional<Sizes> axes = c.has(1) ? c.ints(1) : Sizes{};
  if (!axes) {
    const std::optional<Dims> unknown_axes = c.contents(1);
    if (!unknown_axes || std::ssize(*unknown_axes) > c.rank(0)) return c.Yield(Type{c.dtype(0)});
    return c.Yield(c.dtype(0), Dims(c.rank(0) - unknown_axes->size(), Dim::Unknown()));
  }
  ABSL_ASSIGN_OR_RETURN(axes, NormalizeAxes(*axes, c.rank(0)));
  Dims dims;
  for (int axis = 0; axis < c.rank(0); ++axis) {
    const Answer is_one = c.type(0).dim(axis).Equals(1);
    if (axes->empty() && is_one == Answer::kUnknown) return c.Yield(Type{c.dtype(0)});
    const bool removed = axes->empty() ? is_one == Answer::kYes : Contains(*axes, axis);
    if (removed && is_one == Answer::kNo)
      return Invalid("axis ", axis, " of ", c.type(0).ToString(), " is not of size 1");
    if (!removed) dims.push_back(c.type(0).dim(axis));
  }
  return c.Yield(c.dtype(0), std::move(dims));
}

absl::Status Squeeze::Evaluate(EvalContext& c) const { return EvaluateReshape(c); }

absl::Status Unsqueeze::Infer(InferContext& c) const {
  const std::optional<Dims> given = c.contents(1);
  if (!given) return c.Yield(Type{c.dtype(0)});
  const int64_t rank = c.rank(0) + std::ssize(*given);
  if (!ToSizes(*given)) return c.Yield(c.dtype(0), Dims(rank, Dim::Unknown()));
  ABSL_ASSIGN_OR_RETURN(Sizes axes, NormalizeAxes(*ToSizes(*given), rank));
  std::ranges::sort(axes);
  Dims dims = c.dims(0);
  for (const int64_t axis : axes) dims.insert(dims.begin() + axis, 1);
  return c.Yield(c.dtype(0), std::move(dims));
}

absl::Status Unsqueeze::Evaluate(EvalContext& c) const { return EvaluateReshape(c); }

void Transpose::Normalize(const InferContext& c) {
  if (perm.empty()) {
    perm = AllAxes(c.rank(0));
    std::ranges::reverse(perm);
  }
  for (int64_t& axis : perm) c.NormalizeAxis(axis);
}

absl::Status Transpose::Infer(InferContext& c) const {
  if (!std::ranges::is_permutation(perm, AllAxes(c.rank(0)))) {
    return Invalid(ToString(perm), " is no order of the axes of ", c.type(0).ToString());
  }
  return c.Yield(c.dtype(0), Permute(c.dims(0), perm));
}

absl::Status Transpose::Evaluate(EvalContext& c) const {
  return c.Yield(ReadWindow(c.tensor(0), {0, Permute(RowMajorStrides(c.tensor(0).sizes()), perm)}, c.result_sizes()));
}

absl::Status Expand::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckIntegers(c, {1}));
  const std::optional<Dims> target = c.contents(1);
  if (!target) return c.Yield(Type{c.dtype(0)});
  ABSL_ASSIGN_OR_RETURN(Dims dims, BroadcastDims(c.dims(0), *target));
  return c.Yield(c.dtype(0), std::move(dims));
}

absl::Status Expand::Evaluate(EvalContext& c) const {
  const Tensor& data = c.tensor(0);
  const Sizes sizes = c.result_sizes();
  if (CountElements(sizes) == data.num_elements()) return c.Yield(data.Reshaped(sizes));
  if (data.num_elements() == 1) return c.Yield(Tensor::Splat(data, sizes));
  return c.Yield(ReadWindow(data, {0, BroadcastStrides(data.sizes(), std::ssize(sizes))}, sizes));
}

void ConstantOfShape::Normalize(const InferContext& /*c*/) {
  if (value.dtype() == DType::kUndefined) value = Tensor(DType::kFloat32, {1});
}

absl::Status ConstantOfShape::Infer(InferContext& c) const {
  if (value.num_elements() != 1) return Invalid("the value must be one element, not ", value.type().ToString());
  Type type{value.dtype(), c.contents(0)};
  if (CanHaveContents(type)) type.contents = Dims(Product(type.dims()).value(), value.IntAt(0));
  return c.Yield(std::move(type));
}

absl::Status ConstantOfShape::Evaluate(EvalContext& c) const { return c.Yield(Tensor::Splat(value, c.result_sizes())); }

void RegisterShapeOps(OpRegistry& registry) {
  registry.Register<ConstantOfShape, Expand, Flatten, Reshape, Shape, Size, Squeeze, Transpose, Unsqueeze>();
}

}  // namespace graphopt::ops
