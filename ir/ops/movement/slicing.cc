#include "graphopt/ir/ops/slicing.h"

#include <algorithm>
#include <cmath>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/graph/inference.h"
#include "ir/ops/common/along_axis.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/index_operands.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/ops/common/strided.h"
#include "ir/types/numeric.h"

namespace graphopt::ops {
namespace {

absl::Status InferFloatRange(InferContext& c) {
  if (!c.constant(0) || !c.constant(1) || !c.constant(2)) return c.Yield(c.dtype(0), {Dim::Unknown()});
  const double length =
      std::ceil((c.constant(1)->DoubleAt(0) - c.constant(0)->DoubleAt(0)) / c.constant(2)->DoubleAt(0));
  if (!(std::abs(length) < static_cast<double>(kBeyond))) return Invalid("the range has no end");
  return c.Yield(c.dtype(0), {static_cast<int64_t>(std::max(length, 0.0))});
}

}  // namespace

void Concat::Normalize(const InferContext& c) { c.NormalizeAxis(axis); }

absl::Status Concat::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(c.CheckAxis(axis));
  std::vector<Type> parts;
  for (int i = 0; i < c.num_operands(); ++i) {
    if (!c.has(i)) return Invalid("operand ", i, " is missing");
    parts.push_back({c.dtype(i), c.dims(i)});
  }
  ABSL_ASSIGN_OR_RETURN(Type type, ConcatenatedType(parts, axis));
  return c.Yield(std::move(type));
}

absl::Status Concat::Evaluate(EvalContext& c) const {
  std::vector<Tensor> parts(c.num_operands());
  for (int i = 0; i < c.num_operands(); ++i) parts[i] = c.tensor(i);
  ABSL_ASSIGN_OR_RETURN(Tensor result, Concatenate(parts, axis));
  return c.Yield(std::move(result));
}

void Split::Normalize(const InferContext& c) { c.NormalizeAxis(axis); }

absl::Status Split::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(c.CheckAxis(axis));
  ABSL_RETURN_IF_ERROR(CheckIntegers(c, {1}));
  const int count = c.num_results();
  if (count == 0) return Invalid("it has no results");
  const Dim& whole = c.type(0).dim(axis);
  Dims lengths(count, Dim::CeilDiv(whole, count));
  lengths.back() = whole - lengths.front() * (count - 1);
  if (c.has(1)) lengths = c.contents(1).value_or(Dims(count, Dim::Unknown()));
  const Dim total = std::accumulate(lengths.begin(), lengths.end(), Dim(0));
  if (std::ssize(lengths) != count || total.Equals(whole) == Answer::kNo) {
    return Invalid("axis ", axis, " of ", c.type(0).ToString(), " cannot be split into ", count, " parts of sizes ",
                   ToString(lengths));
  }
  for (int i = 0; i < count; ++i) c.results()[i] = {c.dtype(0), WithAxis(c.dims(0), axis, lengths[i])};
  return absl::OkStatus();
}

absl::Status Split::Evaluate(EvalContext& c) const {
  int64_t start = 0;
  for (int i = 0; i < c.num_results(); ++i) {
    const int64_t length = c.result_sizes(i)[axis];
    if (length > c.tensor(0).size(axis) - start) return Invalid("the parts are larger than the whole");
    c.results()[i] = Cut(c.tensor(0), axis, start, length);
    start += length;
  }
  return absl::OkStatus();
}

absl::Status Tile::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckIntegers(c, {1}));
  Dims dims = c.contents(1).value_or(Dims(c.rank(0), Dim::Unknown()));
  if (std::ssize(dims) != c.rank(0)) return Invalid("there are ", dims.size(), " repeats for ", c.type(0).ToString());
  for (int axis = 0; axis < c.rank(0); ++axis) {
    if (dims[axis].AtLeast(0) == Answer::kNo) return Invalid("a repeat is negative");
    dims[axis] = dims[axis] * c.type(0).dim(axis);
  }
  return c.Yield(c.dtype(0), std::move(dims));
}

absl::Status Tile::Evaluate(EvalContext& c) const {
  if (!c.result_type().is_static()) return Invalid("the result is too large");
  if (Contains(c.result_sizes(), 0)) return c.Yield(c.NewResult());
  const Tensor& data = c.tensor(0);
  const Sizes strides = RowMajorStrides(data.sizes());
  Window window;
  Sizes sizes;
  for (int axis = 0; axis < data.rank(); ++axis) {
    window.strides.insert(window.strides.end(), {0, strides[axis]});
    sizes.insert(sizes.end(), {c.tensor(1).IntAt(axis), data.size(axis)});
  }
  return c.Yield(ReadWindow(data, window, sizes).Reshaped(c.result_sizes()));
}

absl::Status Range::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(c.CheckSameDType(0, 2));
  for (int i = 0; i < 3; ++i) {
    if (!IsNumeric(c.dtype(i)) || Product(c.dims(i)).Equals(1) == Answer::kNo) {
      return Invalid("operand ", i, " must be one number, not ", c.type(i).ToString());
    }
  }
  if (IsFloat(c.dtype(0))) return InferFloatRange(c);
  const auto scalar = [&](int operand) { return c.contents(operand).value_or(Dims{Dim::Unknown()}).front(); };
  const Dim start = scalar(0);
  const Dim delta = scalar(2);
  if (delta == 0) return Invalid("the range has no end");
  Type type{c.dtype(0), Dims{Dim::Max(Dim::CeilDiv(scalar(1) - start, delta), 0)}};
  if (CanHaveContents(type)) {
    type.contents.emplace();
    for (int64_t i = 0; i < type.dim(0).value(); ++i) type.contents->push_back(start + delta * i);
  }
  return c.Yield(std::move(type));
}

absl::Status Range::Evaluate(EvalContext& c) const {
  if (!c.result_type().is_static()) return Invalid("the range is too long");
  const int64_t length = c.result_sizes()[0];
  const auto ramp = [&]<typename Wide>(Wide start, Wide delta) {
    std::vector<Wide> values(length);
    for (int64_t i = 0; i < length; ++i) values[i] = start + static_cast<Wide>(i) * delta;
    return values;
  };
  if (IsFloat(c.result_type().dtype)) return c.YieldDoubles(ramp(c.tensor(0).DoubleAt(0), c.tensor(2).DoubleAt(0)));
  return c.YieldInts(ramp(c.tensor(0).IntAt(0), c.tensor(2).IntAt(0)));
}

void RegisterSlicingOps(OpRegistry& registry) { registry.Register<Concat, Pad, Range, Slice, Split, Tile>(); }

}  // namespace graphopt::ops
