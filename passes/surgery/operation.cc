#include "passes/surgery/operation.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "graphopt/ir/ops/cast.h"
#include "ir/support/guard.h"
#include "passes/graph/builtin.h"

namespace graphopt {

absl::Status Operate(Model& model, absl::FunctionRef<absl::Status(Model&)> change) try {
  Model changed = model.Clone();
  ABSL_RETURN_IF_ERROR(change(changed));
  ABSL_RETURN_IF_ERROR(changed.graph->ReinferAll().status());
  model = std::move(changed);
  return absl::OkStatus();
} catch (...) {
  return Caught("change the model");
}

absl::Status NoSuch(std::string_view kind, std::string_view name, const std::vector<std::string>& known) {
  constexpr size_t kMaxListed = 12;
  std::vector<std::string> quoted;
  for (size_t i = 0; i < std::min(known.size(), kMaxListed); ++i) quoted.push_back(Quoted(known[i]));
  if (known.size() > kMaxListed) quoted.emplace_back("...");
  return Invalid("the model has no ", kind, " ", Quoted(name), "; it has ",
                 known.empty() ? "none" : absl::StrJoin(quoted, ", "));
}

absl::StatusOr<Value*> FindInput(const Graph& graph, std::string_view name) {
  const auto* found = std::ranges::find(graph.inputs(), name, &Value::name);
  if (found != graph.inputs().end()) return *found;
  std::vector<std::string> known;
  for (const Value* input : graph.inputs()) known.push_back(input->name());
  return NoSuch("input", name, known);
}

absl::Status RemoveUnusedNodes(Model& model) {
  return PassManager(model, {.verify = false}).Run(DeadCodePass()).status();
}

absl::Status RetypeInput(Graph& graph, Value* input, DType dtype) {
  Builder builder(graph, graph.first());
  Value* as_before = builder.Add(ops::Cast{input->type().dtype}, input);
  ABSL_RETURN_IF_ERROR(builder.status());
  graph.ReplaceAllUses(input, as_before);
  graph.SetOperand(*as_before->producer(), 0, input);
  graph.SetInputType(input->index(), {dtype, input->type().shape});
  return absl::OkStatus();
}

Values CopyAs(Operator op, const Node& node, Builder& builder) {
  NodeSpec spec{.op = std::move(op),
                .operands = node.CopyOperands(),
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
