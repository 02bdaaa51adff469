// The ops that only move elements, in terms of the layouts of their values.
#include <algorithm>
#include <map>

#include "graphopt/ir/ops/blocks.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/resolved.h"
#include "lowering/layout/op_layouts.h"

namespace graphopt {
namespace {

absl::StatusOr<StridedMove> SliceMove(const Node& node, StridedMove move) {
  const std::optional<std::vector<ops::AxisSlice>> axes = ops::ResolveSlice(node);
  if (!axes || !std::ranges::all_of(*axes, [](const ops::AxisSlice& axis) { return axis.start.is_static(); })) {
    return Unsupported("where it starts is only known at run time");
  }
  for (size_t i = 0; i < axes->size(); ++i) {
    const auto& [start, length, step] = (*axes)[i];
    move.offset += start.value() * move.from_strides[i];
    if (length != 1) move.from_strides[i] *= step;
  }
  return move;
}

// Each axis of the result is two: one that repeats, and the operand's own.
StridedMove RepeatMove(const Node& node) {
  const Sizes result = SizesOf(node.result());
  const Sizes result_strides = Strides(*node.result());
  Sizes own = SizesOf(node.operand(0));
  Sizes own_strides = Strides(*node.operand(0));
  own_strides.insert(own_strides.begin(), result.size() - own.size(), 0);
  own.insert(own.begin(), result.size() - own.size(), 1);
  StridedMove move;
  for (size_t axis = 0; axis < result.size(); ++axis) {
    move.sizes.insert(move.sizes.end(), {result[axis] / std::max<int64_t>(own[axis], 1), own[axis]});
    move.from_strides.insert(move.from_strides.end(), {0, own_strides[axis]});
    move.to_strides.insert(move.to_strides.end(), {result_strides[axis] * own[axis], result_strides[axis]});
  }
  return move;
}

// The axes are batch, channel, row of blocks, column of blocks, and then the row and the column within a block.
StridedMove BlockMove(const Node& node) {
  const auto* to_space = node.As<ops::DepthToSpace>();
  const int64_t block = to_space ? to_space->blocksize : node.As<ops::SpaceToDepth>()->blocksize;
  const Value* deep = to_space ? node.operand(0) : node.result();
  const Value* wide = to_space ? node.result() : node.operand(0);
  const int64_t channels = SizesOf(wide)[1];
  const bool blocks_are_inner =
      (to_space ? to_space->mode : node.As<ops::SpaceToDepth>()->mode) == ops::DepthToSpace::Mode::kCRD;
  Sizes sizes = SizesOf(deep);
  sizes[1] = channels;
  sizes.insert(sizes.end(), {block, block});
  const Sizes d = Strides(*deep);
  const Sizes w = Strides(*wide);
  const int64_t pixel = blocks_are_inner ? d[1] : d[1] * channels;
  const Sizes in_deep = {d[0], blocks_are_inner ? d[1] * block * block : d[1], d[2], d[3], pixel * block, pixel};
  const Sizes in_wide = {w[0], w[1], w[2] * block, w[3] * block, w[2], w[3]};
  return {sizes, 0, to_space ? in_deep : in_wide, to_space ? in_wide : in_deep};
}

NodeLayouts ConcatLayouts(const Node& node) {
  std::map<Layout, double> votes;
  for (const Value* operand : node.operands())
    votes[operand->layout()] += operand->constant() ? 0 : TypicalCount(operand);
  const Layout layout = std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
  return {std::vector<Layout>(node.num_operands(), layout), {layout}};
}

}  // namespace

bool StridedMove::is_view() const {
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] != 1 && from_strides[axis] != to_strides[axis]) return false;
  }
  return true;
}

absl::StatusOr<StridedMove> StridedMoveOf(const Node& node) {
  if (node.Is<ops::Expand, ops::Tile>()) return RepeatMove(node);
  if (node.Is<ops::DepthToSpace, ops::SpaceToDepth>()) return BlockMove(node);
  StridedMove move{SizesOf(node.result()), 0, Strides(*node.operand(0)), Strides(*node.result())};
  return node.Is<ops::Slice>() ? SliceMove(node, std::move(move)) : move;
}

absl::Status IsStridedMove(const Node& node) {
  return node.Is<ops::Slice>() && HasKnownSizes(node) ? StridedMoveOf(node).status() : absl::OkStatus();
}

NodeLayouts MovementLayouts(const Node& node) {
  if (node.Is<ops::Concat>()) return ConcatLayouts(node);
  const Value* x = node.operand(0);
  return x->type().rank() == node.result()->type().rank() ? LikeFirstOperand(node) : NodeLayouts{{x->layout()}};
}

}  // namespace graphopt
