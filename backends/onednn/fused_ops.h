// This backend's own ops: a convolution or a matrix product with what follows it, and the kernel chosen for it.
#pragma once

#include "backends/onednn/simd/activation.h"
#include "graphopt/ir/builder.h"
#include "graphopt/ir/ops/convolution.h"

namespace graphopt::onednn {

inline constexpr std::string_view kDomain = "graphopt.onednn";

// Both fused ops give activation(product + bias + residual). They have these operands, of which the last two may be
// absent. The bias has one element for each channel or column, and the residual has the result's shape.
enum FusedOperand : uint8_t { kInput, kWeights, kBias, kResidual };

struct FusedConv {
  static constexpr OpInfo kInfo{"FusedConv", 2, 0, kDomain};
  enum class Algorithm : uint8_t { kPrimitive, kWinograd, kPanels, kNarrow };
  // With its pads spelled out.
  ops::Conv conv;
  Activation activation;
  Algorithm algorithm = Algorithm::kPrimitive;

  void Fields(FieldVisitor& f);
  absl::Status Infer(InferContext& c) const { return conv.Infer(c); }
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// Both factors have at least two axes.
struct FusedMatMul {
  static constexpr OpInfo kInfo{"FusedMatMul", 2, 0, kDomain};
  enum class Algorithm : uint8_t { kPrimitive, kPanels };
  // Only for weights that are one matrix.
  bool transposes_weights = false;
  Activation activation;
  Algorithm algorithm = Algorithm::kPrimitive;

  void Fields(FieldVisitor& f);
  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// The sum of the rows of a table that each bag of indices names: Gather, then ReduceSum over the last axis of the
// indices. Operands: a matrix, indices.
struct EmbeddingBag {
  static constexpr OpInfo kInfo{"EmbeddingBag", 2, 0, kDomain};

  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// What `node` computes from its operand 0, if a fused op can.
std::optional<Activation> AsActivation(const Node& node);

}  // namespace graphopt::onednn
