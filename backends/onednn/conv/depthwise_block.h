// A depthwise convolution together with what surrounds it in a mobile network, so that the wide images between them
// never leave the cache.
#pragma once

#include "graphopt/passes/rule.h"
#include "lowering/fusion/fused_ops.h"

namespace graphopt::onednn {

// A 1x1 convolution (the expansion), one that is depthwise or has small groups, and another 1x1 (the projection). Each
// of the outer two is there if its weights are. All weights are constant, and the residual belongs to the projection.
// Without a projection there may be a second result: the mean of each channel of the first, [batch, channels, 1, 1].
struct DepthwiseBlock {
  static constexpr OpInfo kInfo{"DepthwiseBlock", 2, 0, "graphopt"};
  // The operands that follow those of FusedOperand.
  enum Operand : uint8_t { kExpansionWeights = kResidual + 1, kExpansionBias, kProjectionWeights, kProjectionBias };

  FusedConv depthwise;
  Activation expansion;
  Activation projection;

  void Fields(FieldVisitor& f);
  void Normalize(const InferContext& c) { depthwise.Normalize(c); }
  absl::Status Infer(InferContext& c) const;
  void Cost(CostContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// Whether `threads` may share out the rows of this block's result. Each expands again the rows that it has in common
// with its neighbour, which must be few of its own.
bool HasRowsForEach(const Node& block, int threads);

// These rules must run after kernels are chosen.
Rules DepthwiseBlockRules(int threads);

}  // namespace graphopt::onednn
