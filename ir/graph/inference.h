// Type inference for one node: what the builder, the verifier and the interpreter have in common.
#pragma once

#include "graphopt/ir/graph.h"
#include "graphopt/ir/op_context.h"

namespace graphopt {

// The node's operands as the graph knows them. Without `infer_body`, its bodies keep the types that they have.
InferContext ContextOf(const Node& node, InferContext::BodyInference infer_body = nullptr);

// Checks the operands and leaves the result types in `context`. Returns `op` in its normal form.
absl::StatusOr<Operator> InferTypes(const Operator& op, InferContext& context);

// Adds to the inferred types the symbolic contents that an op which only moves elements hands on.
void PropagateContents(const Operator& op, const Node& node, InferContext& context);

// Whether a tensor of this type is one that carries contents.
bool CanHaveContents(const Type& type);

std::vector<Type> TypesOf(absl::Span<Value* const> values);

}  // namespace graphopt
