// The products that a transformer's layer takes of one tensor, with what comes just before and after them, as one step.
// The threads then meet once, and stream the weights of all parts without a pause.
#pragma once

#include "backends/onednn/kernels.h"
#include "graphopt/passes/pass.h"
#include "ir/ops/quantization/blocks.h"

namespace graphopt::onednn {

// The rows of the input, normalized if there is a scale, times each of several constant matrices. There is a result for
// each, or with `gates` one that is the product of the two.
struct Projections {
  static constexpr OpInfo kInfo{"Projections", 1, 0, "graphopt"};
  // After these come the weights, the bias, and the scales and zero points of blocks, for each part in turn.
  enum Operand : uint8_t { kRows, kScale, kShift, kCosines, kSines, kFirstPart };
  struct Part {
    bool transposes_weights = false;
    Activation activation;
    // Unless this is 0, the result is rotated in heads of this size, as by RotaryEmbedding.
    int64_t head_size = 0;
    // If its weights are codes. They are then transposed.
    std::optional<ops::BlockMatMul> blocks;
  };

  static constexpr size_t kMostParts = 4;

  float epsilon = 0;
  // As LayerNormalization does, and RMSNormalization does not.
  bool subtracts_mean = false;
  bool gates = false;
  std::vector<Part> parts;

  static int WeightsOf(size_t part) { return kFirstPart + 4 * static_cast<int>(part); }

  void Fields(FieldVisitor& f);
  absl::Status Infer(InferContext& c) const;
  void Cost(CostContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// It must run after kernels are chosen.
Pass FuseProjectionsPass();

}  // namespace graphopt::onednn
