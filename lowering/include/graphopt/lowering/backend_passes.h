// Passes that a backend may put among its own.
#pragma once

#include <functional>

#include "graphopt/passes/pass.h"

namespace graphopt {

using NodePredicate = std::function<bool(const Node&)>;

// For Backend::Stage::kSymbolic.

// The optimizer leaves quantized weights as they are, since a file is to stay small. This computes them.
Pass DequantizeWeightsPass();

// Computes float16 and bfloat16 in float32, and keeps results wide from one op to the next. What keeps its narrow type,
// and so is rounded: the inputs and outputs of the model and of bodies, the elements of sequences, and the results of
// the model's own Casts.
Pass WidenFloatsPass();

// For Backend::Stage::kSelection, in this order. They make the ops of fused_ops.h.

// Each Conv, MatMul and Gemm that `is_supported` becomes a fused op with nothing fused yet.
Pass SelectKernelsPass(const NodePredicate& is_supported);

// Adds biases, residuals and activations to those, and makes an EmbeddingBag of a Gather and a ReduceSum that
// `is_supported`.
Pass FuseEpiloguesPass(const NodePredicate& is_supported);

// Gathers the elementwise nodes that `can_join` into clusters of two or more.
Pass ClusterPass(NodePredicate can_join);

}  // namespace graphopt
