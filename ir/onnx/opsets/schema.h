// What the ONNX library knows about ops, behind an interface that is free of its types.
#pragma once

#include "graphopt/ir/builder.h"
#include "graphopt/ir/op_context.h"

namespace graphopt {

// ONNX's own type inference. Results that it says nothing about, or all if there is no schema, stay unknown.
absl::Status InferFromSchema(const Operator& op, InferContext& context);

// Whether ONNX defines the op as a function of others, or it is an old version with a newer equivalent.
bool HasSchemaDecomposition(const Operator& op);

// Builds the function body that defines the node's op. Fails with kUnimplemented if there is none.
absl::StatusOr<Values> ExpandSchemaFunction(const Node& node, Builder& builder);

}  // namespace graphopt
