#include "passes/algebra/axis_range.h"

#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/resolved.h"

namespace graphopt {
namespace {

// The start of a part is the sum of the lengths before it, so that all of them take quadratic time.
constexpr int kMaxParts = 256;

std::optional<AxisRange> SlicedRange(const Node& slice) {
  const std::optional<std::vector<ops::AxisSlice>> axes = ops::ResolveSlice(slice);
  std::optional<AxisRange> range;
  for (int64_t axis = 0; axes && axis < std::ssize(*axes); ++axis) {
    const auto& [start, length, step] = (*axes)[axis];
    if (step == 1 && length == slice.operand(0)->type().dim(axis)) continue;
    if (range || step != 1 || length == 0) return std::nullopt;
    range = {slice.operand(0), axis, start, length};
  }
  return range;
}

std::optional<AxisRange> GatheredRange(const Node& gather) {
  const Tensor* indices = gather.operand(1)->constant();
  if (!indices || indices->rank() > 1 || indices->num_elements() == 0) return std::nullopt;
  const int64_t axis = gather.As<ops::Gather>()->axis;
  const Dim& size = gather.operand(0)->type().dim(axis);
  const auto position = [&](int64_t i) { return indices->IntAt(i) + (indices->IntAt(i) < 0 ? size : 0); };
  for (int64_t i = 1; i < indices->num_elements(); ++i) {
    if (position(i) != position(0) + i) return std::nullopt;
  }
  const AxisRange range{gather.operand(0), axis, position(0), indices->num_elements(), indices->rank() == 0};
  const bool is_inside =
      range.start.AtLeast(0) == Answer::kYes && (range.start + range.length).AtMost(size) == Answer::kYes;
  return is_inside ? std::optional(range) : std::nullopt;
}

}  // namespace

std::optional<AxisRange> RangeOf(const Value& value) {
  const Node* node = value.producer();
  if (!node || !node->Is<ops::Slice, ops::Gather, ops::Split>() || !value.type().is_ranked() ||
      !node->operand(0)->type().is_ranked()) {
    return std::nullopt;
  }
  if (node->Is<ops::Slice>()) return SlicedRange(*node);
  if (node->Is<ops::Gather>()) return GatheredRange(*node);
  if (node->num_results() > kMaxParts) return std::nullopt;
  const int64_t axis = node->As<ops::Split>()->axis;
  AxisRange range{node->operand(0), axis, 0, value.type().dim(axis)};
  for (int i = 0; i < value.index(); ++i) range.start = range.start + node->result(i)->type().dim(axis);
  return range;
}

}  // namespace graphopt
