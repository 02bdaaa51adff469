// Rules about cutting tensors up and joining them.
#include "graphopt/ir/ops/slicing.h"

#include <algorithm>
#include <limits>
#include <map>

#include "graphopt/ir/ops/gather.h"
#include "graphopt/passes/rule.h"
#include "ir/graph/only_user.h"
#include "ir/ops/common/along_axis.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/resolved.h"
#include "passes/algebra/axis_range.h"
#include "passes/rewrite/savings.h"

namespace graphopt {
namespace {

using ops::Concat, ops::Slice;

// A Gather copies one row for each index, so it only keeps up with a Concat on long rows.
constexpr int64_t kMinGatheredRow = 32;
constexpr int64_t kMaxIndices = 256;

// As a Slice spells them.
struct Bounds {
  int64_t start;
  int64_t end;
  int64_t step = 1;
};
using BoundsByAxis = std::map<int64_t, Bounds>;

std::optional<BoundsByAxis> BoundsOf(const Node& slice) {
  const std::optional<Sizes> starts = KnownInts(slice.operand(1));
  const std::optional<Sizes> ends = KnownInts(slice.operand(2));
  if (!starts || !ends || !ops::ResolveSlice(slice)) return std::nullopt;
  const Sizes axes =
      slice.operand(3) ? *KnownAxes(slice.operand(3), slice.operand(0)->type().rank()) : AllAxes(std::ssize(*starts));
  const Sizes steps = slice.operand(4) ? *KnownInts(slice.operand(4)) : Sizes(starts->size(), 1);
  BoundsByAxis bounds;
  for (size_t i = 0; i < axes.size(); ++i) bounds[axes[i]] = {(*starts)[i], (*ends)[i], steps[i]};
  return bounds;
}

Value* BuildSlice(Builder& b, Value* x, const BoundsByAxis& bounds) {
  Sizes starts, ends, axes, steps;
  for (const auto& [axis, along] : bounds) {
    starts.push_back(along.start), ends.push_back(along.end), axes.push_back(axis), steps.push_back(along.step);
  }
  const bool has_steps = std::ranges::count(steps, 1) != std::ssize(steps);
  return b.Add(Slice{}, x, b.Ints(starts), b.Ints(ends), b.Ints(axes), has_steps ? b.Ints(steps) : nullptr);
}

// On an axis of known size.
std::optional<Bounds> Compose(const ops::AxisSlice& inner, const ops::AxisSlice& outer) {
  if (!outer.length.is_static()) return std::nullopt;
  if (outer.length == 0) return Bounds{0, 0};
  const Dim start = inner.start + outer.start * inner.step;
  const Dim step = outer.length == 1 ? 1 : Dim(inner.step) * outer.step;
  const Dim end = start + step * outer.length;
  if (!start.is_static() || !end.is_static() || !inner.length.is_static()) return std::nullopt;
  return Bounds{start.value(), end.value() < 0 ? std::numeric_limits<int64_t>::min() : end.value(), step.value()};
}

// On an axis of any size.
std::optional<Bounds> Compose(const Bounds& inner, const Bounds& outer) {
  constexpr int64_t kFar = std::numeric_limits<int32_t>::max();
  const auto is_near = [](int64_t bound) { return bound >= 0 && bound < kFar; };
  if (inner.step != 1 || outer.step < 0 || !is_near(inner.start) || !is_near(outer.start)) return std::nullopt;
  Bounds both{inner.start + outer.start, inner.end, outer.step};
  if (outer.end >= kFar) return both;
  if (outer.end < 0 && inner.end >= kFar) return Bounds{both.start, outer.end, both.step};
  if (outer.end < 0 || inner.end < 0) return std::nullopt;
  both.end = std::min(inner.end, inner.start + outer.end);
  return both;
}

Rule MergeSlices() {
  const Pattern x = Any().Ranked(), inner = Op<Slice>(x), outer = Op<Slice>(inner);
  return {"merge-slices", "Two slices in a row are one.", outer, [=](const Match& m, Builder& b) -> Rewrite {
            std::optional<BoundsByAxis> bounds = BoundsOf(m.node(inner));
            const std::optional<BoundsByAxis> more = BoundsOf(m.root());
            if (!bounds || !more) return Refuse("the bounds are not known");
            for (const auto& [axis, along] : *more) {
              std::optional<Bounds> both = along;
              if (bounds->contains(axis)) {
                both = m.type(x).dim(axis).is_static()
                           ? Compose((*ops::ResolveSlice(m.node(inner)))[axis], (*ops::ResolveSlice(m.root()))[axis])
                           : Compose(bounds->at(axis), along);
              }
              if (!both) return Refuse("the bounds on axis ", axis, " depend on its size");
              (*bounds)[axis] = *both;
            }
            return BuildSlice(b, m[x], *bounds);
          }};
}

// Whether `value` comes from a Concat, and only goes into another along the same axis.
bool IsNested(const Value& value) {
  return value.ProducedBy<Concat>() && OnlyUser(&value) && OnlyUser(&value)->op() == value.producer()->op();
}

Rule FlattenConcat() {
  const Pattern concat = Op<Concat>().Ranked();
  return {"flatten-concat", "A Concat takes over the parts of one along the same axis, and needs no empty part.",
          concat, [=](const Match& m, Builder& b) -> Rewrite {
            const int64_t axis = m.attrs<Concat>(concat).axis;
            // The outermost takes over all at once; step by step, a long chain would take quadratic time.
            if (IsNested(*m[concat])) return Refuse("it is a part of another Concat");
            Values parts;
            for (Values pending(m.root().operands().rbegin(), m.root().operands().rend()); !pending.empty();) {
              Value* part = pending.back();
              pending.pop_back();
              if (!part->type().is_ranked()) return Refuse("the rank of a part is not known");
              if (IsNested(*part)) {
                std::ranges::reverse_copy(part->producer()->operands(), std::back_inserter(pending));
              } else if (part->type().dim(axis) != 0) {
                parts.push_back(part);
              }
            }
            if (parts.empty()) return m.root().operand(0);
            Value* first = m.root().operand(0);
            while (IsNested(*first)) first = first->producer()->operand(0);
            // If all parts turn out to be empty, the first gives the other sizes.
            const auto is_filled = [&](const Value* part) { return part->type().dim(axis).AtLeast(1) == Answer::kYes; };
            if (parts.front() != first && std::ranges::none_of(parts, is_filled) &&
                WithoutAxis(first->type().dims(), axis) != WithoutAxis(parts.front()->type().dims(), axis)) {
              parts.insert(parts.begin(), first);
            }
            if (std::ranges::equal(parts, m.root().operands()))
              return Refuse("no part is empty or a Concat of its own");
            return b.Add(Concat{axis}, parts);
          }};
}

// For each operand of a Concat, the range along its axis that it is.
std::vector<std::optional<AxisRange>> RangesOf(const Node& concat) {
  std::vector<std::optional<AxisRange>> ranges;
  for (const Value* part : concat.operands()) {
    std::optional<AxisRange>& range = ranges.emplace_back(RangeOf(*part));
    if (range && (range->drops_axis || range->axis != concat.As<Concat>()->axis)) range.reset();
  }
  return ranges;
}

// Null if its bounds are only known at run time.
Value* BuildRange(Builder& b, const AxisRange& range) {
  if (range.start == 0 && range.length == range.source->type().dim(range.axis)) return range.source;
  const std::optional<Sizes> bounds = ToSizes({range.start, range.start + range.length});
  return bounds ? BuildSlice(b, range.source, {{range.axis, {bounds->front(), bounds->back()}}}) : nullptr;
}

Rule JoinAdjacentPieces() {
  const Pattern concat = Op<Concat>().Ranked();
  return {"join-adjacent-pieces", "Pieces that are neighbours in a tensor and in a Concat are one piece.", concat,
          [=](const Match& m, Builder& b) -> Rewrite {
            const std::vector<std::optional<AxisRange>> ranges = RangesOf(m.root());
            Values parts;
            for (int first = 0, end = 1; first < m.root().num_operands(); first = end++) {
              std::optional<AxisRange> run = ranges[first];
              for (; run && end < std::ssize(ranges) && ranges[end] && ranges[end]->source == run->source &&
                     ranges[end]->start == run->start + run->length;
                   ++end) {
                run->length = run->length + ranges[end]->length;
              }
              if (Value* joined = end > first + 1 ? BuildRange(b, *run) : nullptr) {
                parts.push_back(joined);
              } else {
                std::ranges::copy(m.root().operands().subspan(first, end - first), std::back_inserter(parts));
              }
            }
            if (std::ssize(parts) == m.root().num_operands()) return Refuse("no two parts are known to be neighbours");
            Value* result = parts.size() == 1 ? parts.front() : b.Add(m.root().op(), parts);
            if (SavingsOf(b, {{m[concat], result}}).nodes <= 0) return Refuse("the pieces have other uses");
            return result;
          }};
}

Rule GatherPieces() {
  const Pattern concat = Op<Concat>().Ranked();
  return {"gather-pieces", "Pieces of one tensor that are joined in another order, as in a roll, are a Gather.", concat,
          [=](const Match& m, Builder& b) -> Rewrite {
            const std::vector<std::optional<AxisRange>> ranges = RangesOf(m.root());
            const int64_t axis = m.attrs<Concat>(concat).axis;
            const Dims& dims = m.type(concat).dims();
            if (dims[axis].AtMost(kMaxIndices) != Answer::kYes) return Refuse("the axis may be long");
            Sizes indices;
            for (const std::optional<AxisRange>& range : ranges) {
              if (!range || range->source != ranges.front()->source || !ToSizes({range->start, range->length})) {
                return Refuse("the parts are not fixed pieces of one tensor");
              }
              for (int64_t i = 0; i < range->length.value(); ++i) indices.push_back(range->start.value() + i);
            }
            if (Product({dims.begin() + axis + 1, dims.end()}).AtLeast(kMinGatheredRow) != Answer::kYes) {
              return Refuse("the rows may be short");
            }
            Value* result = b.Add(ops::Gather{axis}, ranges.front()->source, b.Ints(indices));
            if (SavingsOf(b, {{m[concat], result}}).nodes <= 0) return Refuse("the pieces have other uses");
            return result;
          }};
}

}  // namespace

Rules SlicingRules() { return {MergeSlices(), FlattenConcat(), JoinAdjacentPieces(), GatherPieces()}; }

}  // namespace graphopt
