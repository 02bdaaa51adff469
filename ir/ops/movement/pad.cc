// Pad, in each of its modes.
#include <algorithm>

#include "graphopt/ir/ops/slicing.h"
#include "ir/graph/inference.h"
#include "ir/ops/common/along_axis.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/index_operands.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/ops/common/resolved.h"
#include "ir/ops/common/strided.h"

namespace graphopt::ops {
namespace {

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

}  // namespace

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

}  // namespace graphopt::ops
