// The adjoints of what repeats elements: broadcasting, tiling, gathering and sliding a window. Each adds up what the
// copies of an element were given.
#pragma once

#include "graphopt/ir/ops/convolution.h"
#include "ir/ops/common/expr.h"

namespace graphopt::ops {

// Operands: a gradient, the shape of the tensor that was broadcast to it. The rule broadcast-add-grad makes it a
// ReduceSum once the axes are proven; the decomposition finds them at run time.
struct BroadcastGrad {
  static constexpr OpInfo kInfo{"BroadcastGrad", 2, 0, "graphopt"};

  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// Operands: the gradient of a Gather's result, its indices, the shape of its data.
struct GatherGrad {
  static constexpr OpInfo kInfo{"GatherGrad", 3, 0, "graphopt"};
  // Not negative.
  int64_t axis = 0;

  void Fields(FieldVisitor& f) { f("axis", axis); }
  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// The sum of the tiles of `x`, of which there are `repeats` of the sizes `tile`. Both are vectors of `rank` entries.
Expr SumTiles(Expr x, Expr repeats, Expr tile, int rank);

// `window` with its pads spelled out for `image`. Fails if they depend on a symbolic size.
absl::StatusOr<Windowing> WithExplicitPads(Windowing window, const Dims& image);

// The ConvTranspose that takes the gradient of the result of `conv` to that of its `image`. The pads are explicit.
Expr ConvolveBack(const Conv& conv, Expr gradient, Expr weights, Expr image);

}  // namespace graphopt::ops
