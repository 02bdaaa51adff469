// What the core asks of an op's published schema, where its struct has no answer. The folder of the file format defines
// these functions, and the core includes nothing of it.
#pragma once

#include "graphopt/ir/builder.h"
#include "graphopt/ir/op_context.h"

namespace graphopt {

// The schema's type inference. Results that it says nothing about, or all if there is no schema, stay unknown.
absl::Status InferFromSchema(const Operator& op, InferContext& context);

// Whether the schema defines the node's op as a function of others, or it is an old version with a newer equivalent, or
// one of ONNX Runtime's that is known here.
bool HasSchemaDecomposition(const Node& node);

// Builds the function body that defines the node's op. Fails with kUnimplemented if there is none.
absl::StatusOr<Values> ExpandSchemaFunction(const Node& node, Builder& builder);

}  // namespace graphopt
