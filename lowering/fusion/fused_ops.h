// Several nodes as one, which a backend computes without writing out what lies between them, and the passes that make
// them.
#pragma once

#include "graphopt/ir/builder.h"
#include "graphopt/ir/ops/convolution.h"
#include "graphopt/passes/pass.h"
#include "ir/ops/quantization/blocks.h"
#include "lowering/fusion/activation.h"

namespace graphopt {

// Connected elementwise nodes. The body takes the operands and gives the results. All its nodes but the constants,
// which are single numbers, are elementwise and have one shape.
struct Cluster {
  static constexpr OpInfo kInfo{"Cluster", 0, kAnyOperands, "graphopt", {"body"}};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// FusedConv and FusedMatMul give activation(product + bias + residual). They have these operands, of which the last two
// may be absent. The bias has one element for each channel or column, and the residual has the result's shape.
// FusedBlockMatMul has two more, and its weights are codes.
enum FusedOperand : uint8_t { kInput, kWeights, kBias, kResidual, kBlockScales, kBlockZeros };

struct FusedConv {
  static constexpr OpInfo kInfo{"FusedConv", 2, 0, "graphopt"};
  // Its pads are spelled out, and not left to auto_pad.
  ops::Conv conv;
  Activation activation;
  // Where the pads depend on sizes that each run brings: the rule by which Normalize spells them out anew.
  ops::AutoPad auto_pad = ops::AutoPad::kNotSet;

  // `conv` with that rule.
  ops::Conv AtAnySize() const;

  void Fields(FieldVisitor& f);
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const { return AtAnySize().Infer(c); }
  void Cost(CostContext& c) const { conv.Cost(c); }
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// Both factors have at least two axes.
struct FusedMatMul {
  static constexpr OpInfo kInfo{"FusedMatMul", 2, 0, "graphopt"};
  // Only for weights that are one matrix.
  bool transposes_weights = false;
  Activation activation;

  void Fields(FieldVisitor& f);
  absl::Status Infer(InferContext& c) const;
  void Cost(CostContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// The weights are constant.
struct FusedBlockMatMul {
  static constexpr OpInfo kInfo{"FusedBlockMatMul", 2, 0, "graphopt"};
  ops::BlockMatMul product;
  Activation activation;

  void Fields(FieldVisitor& f) { product.Fields(f), activation.Fields(f, "activation"); }
  absl::Status Infer(InferContext& c) const;
  void Cost(CostContext& c) const { product.Cost(c); }
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// For a BlockMatMul: OK if it has constant weights, in float32.
absl::Status MayFuseBlockMatMul(const Node& node);

// The sum of the rows of a table that each bag of indices names: Gather, then ReduceSum over the last axis of the
// indices. Operands: a matrix, indices.
struct EmbeddingBag {
  static constexpr OpInfo kInfo{"EmbeddingBag", 2, 0, "graphopt"};

  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// For before the optimizer, which would fold a transposed copy of a large matrix that has other readers, such as the
// table that a language model both looks up and multiplies by. Such a product becomes a FusedMatMul.
Pass KeepTiedWeightsPass();

// For Backend::Stage::kSymbolic, before DequantizeWeightsPass. The second makes BlockMatMul and UnpackBlocks.
Pass QuantizeWeightsPass();
Pass PackWeightsPass();

using NodePredicate = std::function<bool(const Node&)>;

// For Backend::Stage::kSelection, in this order. They make the ops above.

// Each Conv, MatMul, BlockMatMul and Gemm that `is_supported` becomes a fused op with nothing fused yet.
Pass SelectKernelsPass(const NodePredicate& is_supported);

// Adds biases, residuals and activations to those, and makes an EmbeddingBag of a Gather and a ReduceSum that
// `is_supported`.
Pass FuseEpiloguesPass(const NodePredicate& is_supported);

// Gathers the elementwise nodes that `can_join` into clusters of two or more.
Pass ClusterPass(NodePredicate can_join);

}  // namespace graphopt
