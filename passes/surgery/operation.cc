#include "passes/surgery/operation.h"

#include "passes/builtin.h"

namespace graphopt {

absl::Status Operate(Model& model, absl::FunctionRef<absl::Status(Model&)> change) {
  Model changed = model.Clone();
  ABSL_RETURN_IF_ERROR(change(changed));
  ABSL_RETURN_IF_ERROR(changed.graph->ReinferAll().status());
  model = std::move(changed);
  return absl::OkStatus();
}

absl::Status RemoveUnusedNodes(Model& model) {
  return PassManager(model, {.verify = false}).Run(DeadCodePass()).status();
}

Values CopyAs(Operator op, const Node& node, Builder& builder) {
  NodeSpec spec{.op = std::move(op),
                .operands = {node.operands().begin(), node.operands().end()},
                .num_results = node.num_results(),
                .captures = {node.captures().begin(), node.captures().end()},
                .origin = node.origin()};
  for (int i = 0; i < node.num_bodies(); ++i) spec.bodies.push_back(node.body(i).Clone());
  return builder.AddNode(std::move(spec));
}

void ReplaceNode(Graph& graph, Node& node, const Values& results) {
  for (Value* result : node.results()) {
    Value* replacement = results[result->index()];
    if (!replacement) continue;
    if (replacement->producer() && replacement->producer()->id() > node.id()) {
      graph.SetName(replacement, result->name());
    }
    graph.ReplaceAllUses(result, replacement);
  }
  graph.Erase(node);
}

}  // namespace graphopt
