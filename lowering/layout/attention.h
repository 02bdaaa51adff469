// How a kernel sees the operands of ops::Attention.
#pragma once

#include <optional>

#include "graphopt/ir/graph.h"
#include "graphopt/ir/ops/attention.h"
#include "lowering/layout/op_layouts.h"

namespace graphopt {

// A tensor as [batch, heads, sequence, head size], whether it has four axes or three.
struct Heads {
  Heads(const Value* value, std::optional<int64_t> num_heads);

  int64_t Offset(int64_t batch, int64_t head, int64_t position = 0) const {
    return batch * strides[0] + head * strides[1] + position * strides[2];
  }

  Sizes sizes;
  Sizes strides;
};

// The same before its sizes are known.
Dims HeadDims(const Value* value, std::optional<int64_t> num_heads);

// Those of [batch, heads, queries, keys]: 0 where the mask repeats, or if it is null.
Sizes MaskStrides(const Value* mask);

// The layout in which the projection after an attention wants its result.
Layout HeadsSideBySide(const Value* result);

// For RotaryEmbedding: each head is contiguous, and the result lies like the operand.
inline NodeLayouts RotaryLayouts(const Node& node) {
  const Sizes order = WithLastAxisInnermost(node.operand(0));
  return {{order}, {order}};
}

// OK if it is in float32, with one result in use, no past, window or cap on its scores, and no mask that is too short.
absl::Status IsPlainAttention(const Node& node);

// Whether the keys after a query's own can be left out, given that they and their values are finite. `node` has the
// operands of `op`.
bool MaySkipLaterKeys(const ops::Attention& op, const Node& node);

}  // namespace graphopt
