// The end of squeeze-and-excite: a scale for each channel of each image, and the 1x1 convolution that follows.
#pragma once

#include "graphopt/passes/rule.h"
#include "lowering/fusion/fused_ops.h"

namespace graphopt::onednn {

// A 1x1 FusedConv of its input times the scales, which are [batch, channels, 1...].
struct ScaledConv {
  static constexpr OpInfo kInfo{"ScaledConv", 2, 0, "graphopt"};
  static constexpr int kScales = kResidual + 1;

  FusedConv conv;

  void Fields(FieldVisitor& f) { conv.Fields(f); }
  absl::Status Infer(InferContext& c) const { return conv.Infer(c); }
  void Cost(CostContext& c) const { conv.Cost(c); }
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// This rule must run after kernels are chosen.
Rule FuseChannelScales(int threads);

}  // namespace graphopt::onednn
