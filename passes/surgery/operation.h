// The steps that every kind of surgery is made of.
#pragma once

#include "graphopt/ir/builder.h"
#include "graphopt/ir/model.h"

namespace graphopt {

// Runs `change` on a copy of the model, which replaces the model if that succeeds and its types can be inferred again.
absl::Status Operate(Model& model, absl::FunctionRef<absl::Status(Model&)> change);

// The failure for a name that is not among `known`, which are the model's inputs or outputs, as `kind` says.
absl::Status NoSuch(std::string_view kind, std::string_view name, const std::vector<std::string>& known);
absl::StatusOr<Value*> FindInput(const Graph& graph, std::string_view name);

absl::Status RemoveUnusedNodes(Model& model);

// Gives an input another element type, and its readers a Cast to the one that it had.
absl::Status RetypeInput(Graph& graph, Value* input, DType dtype);

// A node like `node`, bodies and origin included, but for its op.
Values CopyAs(Operator op, const Node& node, Builder& builder);

// Redirects the uses of the node's results, hands their names on and erases the node.
void ReplaceNode(Graph& graph, Node& node, const Values& results);

}  // namespace graphopt
