// The ops that this backend makes of those of a training step, and the passes that do so.
#pragma once

#include <vector>

#include "graphopt/ir/ops/training.h"
#include "graphopt/passes/pass.h"

namespace graphopt::onednn {

// That of a ConvWeightGrad, with its defaults and pads spelled out.
ops::Conv ConvOfWeightGrad(const Node& node);

// BatchNormalization, then Relu, then KeyedDropout if there is a key. Operands: those of the first, [key].
struct RectifiedBatchNorm {
  static constexpr OpInfo kInfo{"RectifiedBatchNorm", 5, 0, "graphopt"};
  static constexpr int kKey = 5;
  float epsilon = 0;
  ops::KeyedDropout dropout;

  void Fields(FieldVisitor& f) { f("epsilon", epsilon), dropout.Fields(f); }
  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// Its gradient, which finds again from x where the Relu cut. Operands: those of BatchNormalizationGrad, bias, [key].
struct RectifiedBatchNormGrad {
  static constexpr OpInfo kInfo{"RectifiedBatchNormGrad", 6, 0, "graphopt"};
  static constexpr int kBias = 5;
  static constexpr int kKey = 6;
  RectifiedBatchNorm forward;

  void Fields(FieldVisitor& f) { forward.Fields(f); }
  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// Makes the two ops above.
Pass FuseBatchNormPass();

// Has a ConvWeightGrad give the sum that is the gradient of the bias.
Pass MergeBiasGradPass();

}  // namespace graphopt::onednn
