// Ops that only move elements, in terms of the layouts of their values.
#pragma once

#include "graphopt/lowering/layouts.h"

namespace graphopt {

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

// For those but Reorder, and for Split, Pad and Concat: the layout in which most of the elements already are.
NodeLayouts MovementLayouts(const Node& node);

}  // namespace graphopt
