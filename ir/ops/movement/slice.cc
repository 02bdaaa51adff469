// Slice, whose bounds may be symbolic.
#include <algorithm>
#include <limits>

#include "graphopt/ir/ops/slicing.h"
#include "ir/graph/disputes.h"
#include "ir/graph/inference.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/index_operands.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/ops/common/resolved.h"
#include "ir/ops/common/strided.h"

namespace graphopt::ops {
namespace {

// `bound` as a position on an axis of `size`, which may lie outside it: -1 and `size` stand for anything far outside.
Dim PositionOf(const Dim& bound, const Dim& size) {
  if (bound.is_static() && bound.value() >= kBeyond) return size;
  if (bound.is_static() && bound.value() <= -kBeyond) return -1;
  const Answer from_the_front = bound.AtLeast(0);
  if (from_the_front == Answer::kUnknown) return Dim::Unknown();
  return from_the_front == Answer::kYes ? bound : bound + size;
}

// ONNX recommends INT_MAX for "to the end". By its text, a backward slice that ends there is empty, but ONNX Runtime
// goes to whichever end the step heads for.
bool MeansTheEnd(const Dim& bound) {
  return bound == std::numeric_limits<int32_t>::max() || bound == std::numeric_limits<int64_t>::max();
}

// Each bound is only clamped on the side where that can change a slice that is not empty.
AxisSlice SliceAxis(const Dim& size, const Dim& start_bound, const Dim& end_bound, int64_t step) {
  step = std::clamp(step, -kBeyond, kBeyond);
  const Dim start = PositionOf(start_bound, size);
  if (step < 0) {
    const Dim first = Dim::Min(Dim::Max(start, 0), size - 1);
    const Dim span = first - (MeansTheEnd(end_bound) ? -1 : Dim::Max(PositionOf(end_bound, size), -1));
    return {first, Dim::CeilDiv(Dim::Max(span, 0), -step), step};
  }
  const Dim end = MeansTheEnd(end_bound) ? size : Dim::Min(PositionOf(end_bound, size), size);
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

bool CanSliceAxes(const InferContext& c) {
  return c.contents(1) && c.contents(2) && IsKnownOrAbsent(c, 3) && IsKnownOrAbsent(c, 4);
}

absl::StatusOr<std::vector<AxisSlice>> SliceAxes(InferContext& c) {
  const Dims ends = *c.contents(2);
  ABSL_ASSIGN_OR_RETURN(std::vector<AxisSlice> slices,
                        SliceAxes(c.dims(0), *c.contents(1), ends, c.ints(3), c.ints(4)));
  for (int64_t i = 0; i < std::ssize(ends); ++i) {
    if (!MeansTheEnd(ends[i])) continue;
    const int64_t axis = c.has(3) ? ((*c.ints(3))[i] + c.rank(0)) % c.rank(0) : i;
    if (slices[axis].step < 0) c.Dispute({axis});
  }
  return slices;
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
  InferContext c = ContextOf(slice);
  if (!c.has(0) || !c.type(0).is_ranked() || !CanSliceAxes(c)) return std::nullopt;
  absl::StatusOr<std::vector<AxisSlice>> slices = SliceAxes(c);
  return slices.ok() && !IsInDispute(c) ? std::optional(*std::move(slices)) : std::nullopt;
}

}  // namespace graphopt::ops
