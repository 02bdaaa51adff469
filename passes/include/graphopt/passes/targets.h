// Makes a model fit its destination. In Optimize, a target only holds rewrites back.
#pragma once

#include "graphopt/passes/pipelines.h"

namespace graphopt {

// The model's opset, or the nearest one that serves the target better: one in which it has kernels for the model's
// nodes, or in which standard ops keep weights of 4 bits as they are. It is for SetOpset.
int OpsetFor(const Model& model, const Target& target);

// Rebuilds each node that the target does not accept from nodes that it does. Fails with kUnimplemented, and names the
// nodes, where that cannot be done. A failure leaves the model as it was.
absl::Status Conform(Model& model, const Target& target);

// Optimizes and conforms the model for `options.target`.
absl::Status OptimizeFor(Model& model, PassOptions options, const Pipeline& pipeline = DefaultPipeline());

}  // namespace graphopt
