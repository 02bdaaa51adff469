// Answers for Backend::Layouts that suit any backend, by family of ops, and how the tensors then lie.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "graphopt/ir/ops/reduction.h"
#include "graphopt/lowering/backend.h"
#include "graphopt/lowering/layouts.h"
#include "ir/ops/common/resolved.h"

namespace graphopt {

// These two hold at all sizes.
inline bool IsOneElement(const Value* value) {
  return std::ranges::all_of(value->type().dims(), [](const Dim& dim) { return dim == 1; });
}
inline bool IsEmpty(const Value* value) { return std::ranges::count(value->type().dims(), 0) > 0; }

// Operand 0 stays as it is and all results are like it; other operands are row-major.
NodeLayouts LikeFirstOperand(const Node& node);
// The same with channels last.
NodeLayouts ChannelsLastLayouts(const Node& node);
// For a Transpose, an Identity or a reshape: those in which it moves no element.
NodeLayouts ViewLayouts(const Node& node);

// For an elementwise node or a Cluster: the results lie like the largest operand, and all operands have their axes in
// that order.
NodeLayouts ElementwiseLayouts(const Node& node);

// For Softmax, LogSoftmax, LayerNormalization and RMSNormalization: the axes that they span go innermost in operand 0
// and all results, and so make rows.
NodeLayouts RowLayouts(const Node& node);
int64_t RowLength(const Node& node);
// Whether each further operand may have one element for each of a row's.
bool OperandsFitRow(const Node& node);

// For the ops that reduce axes, ArgMax, ArgMin and the global pools among them: the operand stays as it is, and the
// result has its axes in the same order.
NodeLayouts ReductionLayouts(const Node& node);
// ops::ResolveReduction for all of those.
std::optional<ops::Reduction> ReductionOf(const Node& node);

// For a Resize whose sizes are not known: the axes that it is likely to change. Its kernel must then check that those
// which it does change lie together, in ascending order.
Sizes AxesAfterChannels(const Node& node);
absl::Status LieTogether(const Value* value, const Sizes& axes);

// A box of `sizes`, read from operand 0 and written to the whole result. All else counts elements.
struct StridedMove {
  Sizes sizes;
  int64_t offset = 0;
  // These may be zero or negative.
  Sizes from_strides;
  Sizes to_strides;

  // Whether the result already lies in the operand's memory, from `offset` on.
  bool is_view() const;
};

// Of a Reorder, Slice, Expand, Tile, DepthToSpace or SpaceToDepth on static tensors. Fails for a Slice whose start is
// not known.
absl::StatusOr<StridedMove> StridedMoveOf(const Node& node);

// What StridedMoveOf says of it, or OK while its sizes are not known.
absl::Status IsStridedMove(const Node& node);

// For those but Reorder, and for Split, Pad and Concat: the layout in which most of the elements already are.
NodeLayouts MovementLayouts(const Node& node);

}  // namespace graphopt
