#include "graphopt/ir/ops/slicing.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/inference.h"
#include "ir/numeric.h"
#include "ir/ops/along_axis.h"
#include "ir/ops/axes.h"
#include "ir/ops/operand_checks.h"
#include "ir/ops/strided.h"

namespace graphopt::ops {
namespace {

// Larger than any size, and far enough from overflow.
constexpr int64_t kBeyond = int64_t{1} << 57U;

std::optional<Sizes> IntsIfPresent(const EvalContext& c, int operand) {
  return c.has(operand) ? std::optional(c.tensor(operand).ToInts()) : std::nullopt;
}

// `bound` as a position on an axis of `size`, which may lie outside it: -1 and `size` stand for anything far outside.
Dim PositionOf(const Dim& bound, const Dim& size) {
  if (bound.is_static() && bound.value() >= kBeyond) return size;
  if (bound.is_static() && bound.value() <= -kBeyond) return -1;
  const Answer from_the_front = bound.AtLeast(0);
  if (from_the_front == Answer::kUnknown) return Dim::Unknown();
  return from_the_front == Answer::kYes ? bound : bound + size;
}

// Each bound is only clamped on the side where that can change a slice that is not empty.
AxisSlice SliceAxis(const Dim& size, const Dim& start_bound, const Dim& end_bound, int64_t step) {
  step = std::clamp(step, -kBeyond, kBeyond);
  const Dim start = PositionOf(start_bound, size);
  if (step < 0) {
    const Dim first = Dim::Min(Dim::Max(start, 0), size - 1);
    const Dim span = first - Dim::Max(PositionOf(end_bound, size), -1);
    return {first, Dim::CeilDiv(Dim::Max(span, 0), -step), step};
  }
  // ONNX recommends INT_MAX for "to the end".
  const bool to_the_end = end_bound == std::numeric_limits<int32_t>::max();
  const Dim end = to_the_end ? size : Dim::Min(PositionOf(end_bound, size), size);
  const Dim span = Dim::Min(end - start, end);
  return {Dim::Max(start, 0), Dim::CeilDiv(Dim::Max(span, 0), step), step};
}

absl::StatusOr<std::vector<AxisSlice>> SliceAxes(const Dims& dims, const Dims& starts, const Dims& ends,
                                                 const std::optional<Sizes>& given_axes,
                                                 const std::optional<Sizes>& given_steps) {
  ABSL_ASSIGN_OR_RETURN(const Sizes axes,
                        NormalizeAxes(given_axes.value_or(AllAxes(std::ssize(starts))), std::ssize(dims)));
  const Sizes steps = given_steps.value_or(Sizes(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    return Invalid("the starts, ends, axes and steps differ in length");
  }
  std::vector<AxisSlice> slices;
  for (const Dim& dim : dims) slices.push_back({0, dim});
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) return Invalid("a step is 0");
    slices[axes[i]] = SliceAxis(dims[axes[i]], starts[i], ends[i], steps[i]);
  }
  return slices;
}

bool IsKnownOrAbsent(const InferContext& c, int operand) { return !c.has(operand) || c.ints(operand); }

bool CanSliceAxes(const InferContext& c) {
  return c.contents(1) && c.contents(2) && IsKnownOrAbsent(c, 3) && IsKnownOrAbsent(c, 4);
}

absl::StatusOr<std::vector<AxisSlice>> SliceAxes(const InferContext& c) {
  return SliceAxes(c.dims(0), *c.contents(1), *c.contents(2), c.ints(3), c.ints(4));
}

// The begins for all axes, then the ends.
absl::StatusOr<Dims> SpreadPads(int64_t rank, const Dims& pads, const std::optional<Sizes>& given_axes) {
  ABSL_ASSIGN_OR_RETURN(const Sizes axes, NormalizeAxes(given_axes.value_or(AllAxes(rank)), rank));
  if (pads.size() != 2 * axes.size()) return Invalid("there are ", pads.size(), " pads for ", axes.size(), " axes");
  for (const Dim& pad : pads) {
    if (pad.is_static() && (pad.value() >= kBeyond || pad.value() <= -kBeyond)) {
      return Invalid("the pad ", pad.value(), " is too large");
    }
  }
  Dims spread(2 * rank);
  for (size_t i = 0; i < axes.size(); ++i) {
    spread[axes[i]] = pads[i];
    spread[rank + axes[i]] = pads[axes.size() + i];
  }
  return spread;
}

std::optional<PadAmounts> StaticAmounts(const absl::StatusOr<Dims>& spread) {
  const std::optional<Sizes> all = spread.ok() ? ToSizes(*spread) : std::nullopt;
  if (!all) return std::nullopt;
  const auto middle = all->begin() + std::ssize(*all) / 2;
  return PadAmounts{{all->begin(), middle}, {middle, all->end()}};
}

// The element that stands at `position` when an axis of `size` is continued in both directions.
int64_t Continue(Pad::Mode mode, int64_t position, int64_t size) {
  if (mode == Pad::Mode::kEdge || size == 1) return std::clamp<int64_t>(position, 0, size - 1);
  const int64_t period = mode == Pad::Mode::kWrap ? size : 2 * size - 2;
  const int64_t phase = (position % period + period) % period;
  return phase < size ? phase : period - phase;
}

Tensor PadWithConstant(const EvalContext& c, const PadAmounts& pads) {
  const Tensor& data = c.tensor(0);
  Tensor result = c.NewResult();
  Window from{0, RowMajorStrides(data.sizes())};
  Window to{0, RowMajorStrides(result.sizes())};
  if (c.has(2) && c.tensor(2).num_elements() > 0) {
    CopyWindow(c.tensor(2), {0, Sizes(data.rank())}, result, to, result.sizes());
  }
  Sizes kept = data.sizes();
  for (int axis = 0; axis < data.rank(); ++axis) {
    kept[axis] += std::min<int64_t>(pads.begin[axis], 0) + std::min<int64_t>(pads.end[axis], 0);
    if (kept[axis] <= 0) return result;
    from.offset += std::max<int64_t>(-pads.begin[axis], 0) * from.strides[axis];
    to.offset += std::max<int64_t>(pads.begin[axis], 0) * to.strides[axis];
  }
  CopyWindow(data, from, result, to, kept);
  return result;
}

absl::Status InferFloatRange(InferContext& c) {
  if (!c.constant(0) || !c.constant(1) || !c.constant(2)) return c.Yield(c.dtype(0), {Dim::Unknown()});
  const double length =
      std::ceil((c.constant(1)->DoubleAt(0) - c.constant(0)->DoubleAt(0)) / c.constant(2)->DoubleAt(0));
  if (!(std::abs(length) < static_cast<double>(kBeyond))) return Invalid("the range has no end");
  return c.Yield(c.dtype(0), {static_cast<int64_t>(std::max(length, 0.0))});
}

}  // namespace

absl::Status Slice::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckIntegers(c, {1, 2, 3, 4}));
  Dims dims = c.dims(0);
  if (CanSliceAxes(c)) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<AxisSlice> slices, SliceAxes(c));
    std::ranges::transform(slices, dims.begin(), &AxisSlice::length);
  } else {
    ABSL_ASSIGN_OR_RETURN(const Sizes axes, NormalizeAxes(c.ints(3).value_or(AllAxes(c.rank(0))), c.rank(0)));
    for (const int64_t axis : axes) dims[axis] = Dim::Unknown();
  }
  return c.Yield(c.dtype(0), std::move(dims));
}

absl::Status Slice::Evaluate(EvalContext& c) const {
  const Tensor& data = c.tensor(0);
  ABSL_ASSIGN_OR_RETURN(const std::vector<AxisSlice> slices,
                        SliceAxes(ToDims(data.sizes()), ToDims(c.tensor(1).ToInts()), ToDims(c.tensor(2).ToInts()),
                                  IntsIfPresent(c, 3), IntsIfPresent(c, 4)));
  Window window{0, RowMajorStrides(data.sizes())};
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (slices[axis].length == 0) return c.Yield(c.NewResult());
    window.offset += slices[axis].start.value() * window.strides[axis];
    if (slices[axis].length != 1) window.strides[axis] *= slices[axis].step;
  }
  return c.Yield(ReadWindow(data, window, c.result_sizes()));
}

std::optional<std::vector<AxisSlice>> ResolveSlice(const Node& slice) {
  const InferContext c = ContextOf(slice);
  if (!c.has(0) || !c.type(0).is_ranked() || !CanSliceAxes(c)) return std::nullopt;
  absl::StatusOr<std::vector<AxisSlice>> slices = SliceAxes(c);
  return slices.ok() ? std::optional(*std::move(slices)) : std::nullopt;
}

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

absl::Status Pad::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckIntegers(c, {1, 3}));
  if (c.has(2) && (c.dtype(2) != c.dtype(0) || Product(c.dims(2)).AtMost(1) == Answer::kNo)) {
    return Invalid(c.type(0).ToString(), " cannot be filled with ", c.type(2).ToString());
  }
  const int rank = c.rank(0);
  const std::optional<Dims> given = c.contents(1);
  if (!given || !IsKnownOrAbsent(c, 3)) return c.Yield(c.dtype(0), Dims(rank, Dim::Unknown()));
  ABSL_ASSIGN_OR_RETURN(const Dims pads, SpreadPads(rank, *given, c.ints(3)));
  Dims dims = c.dims(0);
  for (int axis = 0; axis < rank; ++axis) dims[axis] = dims[axis] + pads[axis] + pads[rank + axis];
  return c.Yield(c.dtype(0), std::move(dims));
}

absl::Status Pad::Evaluate(EvalContext& c) const {
  Tensor result = c.tensor(0);
  const PadAmounts pads = *StaticAmounts(SpreadPads(result.rank(), ToDims(c.tensor(1).ToInts()), IntsIfPresent(c, 3)));
  if (mode == Mode::kConstant) return c.Yield(PadWithConstant(c, pads));
  if (Contains(c.result_sizes(), 0)) return c.Yield(c.NewResult());
  for (int axis = 0; axis < result.rank(); ++axis) {
    if (pads.begin[axis] == 0 && pads.end[axis] == 0) continue;
    const int64_t first = std::max<int64_t>(-pads.begin[axis], 0);
    const int64_t kept = result.size(axis) - first + std::min<int64_t>(pads.end[axis], 0);
    if (kept <= 0) return Invalid("axis ", axis, " has no elements to pad with");
    Sizes positions(c.result_sizes()[axis]);
    for (int64_t i = 0; i < std::ssize(positions); ++i) {
      positions[i] = first + Continue(mode, i - pads.begin[axis] - first, kept);
    }
    result = Take(result, axis, positions);
  }
  return c.Yield(std::move(result));
}

std::optional<PadAmounts> ResolvePad(const Node& pad) {
  const InferContext c = ContextOf(pad);
  if (!c.has(0) || !c.type(0).is_ranked() || !c.contents(1) || !IsKnownOrAbsent(c, 3)) return std::nullopt;
  return StaticAmounts(SpreadPads(c.rank(0), *c.contents(1), c.ints(3)));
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
