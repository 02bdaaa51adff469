// ONNX's Gradient op. Its attributes name a part of the graph, from "xs" and "zs" to "y", and its operands say where to
// differentiate that by "xs".
#include <algorithm>

#include "graphopt/passes/autodiff.h"
#include "graphopt/passes/pipelines.h"
#include "ir/support/hash_map.h"
#include "passes/autodiff/passes.h"
#include "passes/surgery/operation.h"

namespace graphopt {
namespace {

bool IsGradientOp(const Node& node) {
  return node.op().domain() == "ai.onnx.preview.training" && node.op().name() == "Gradient";
}

absl::StatusOr<Values> NamedValues(const Node& node, std::string_view attribute) {
  const Attributes attributes = node.op().attributes();
  std::vector<std::string> names;
  const Attribute::Value* given = FindAttribute(attributes, attribute);
  if (const auto* list = std::get_if<std::vector<std::string>>(given)) names = *list;
  if (const auto* name = std::get_if<std::string>(given)) names = {*name};
  Values values;
  for (const std::string& name : names) {
    values.push_back(autodiff::FindValue(node.graph(), name));
    if (!values.back()) return Invalid("its attribute ", attribute, " names ", Quoted(name), ", which nothing defines");
  }
  return values;
}

// Copies the nodes from `variables` to `y` into `function`, whose inputs they become, and returns the copy of `y`.
absl::StatusOr<Value*> Isolate(const Values& variables, const Value* y, Graph& function) {
  HashMap<const Value*, Value*> copies = {{nullptr, nullptr}};
  for (size_t i = 0; i < variables.size(); ++i) copies[variables[i]] = function.inputs()[i];
  std::vector<const Node*> nodes;
  HashSet<const Value*> needed = {y};
  const auto is_missing = [&](const Value* value) { return needed.contains(value) && !copies.contains(value); };
  for (const Node* node = y->producer(); node; node = node->previous()) {
    if (std::ranges::none_of(node->results(), is_missing)) continue;
    nodes.push_back(node);
    needed.insert(node->operands_and_captures().begin(), node->operands_and_captures().end());
  }
  for (const Value* input : y->graph().inputs()) {
    if (is_missing(input)) return Invalid("y depends on ", Quoted(input->name()), ", which is not in xs or zs; add it");
  }
  Builder builder(function);
  for (; !nodes.empty(); nodes.pop_back()) {
    Values operands;
    for (const Value* operand : nodes.back()->operands_and_captures()) operands.push_back(copies.at(operand));
    for (Value* copy : builder.Copy(*nodes.back(), operands))
      copies.try_emplace(nodes.back()->result(copy->index()), copy);
  }
  ABSL_RETURN_IF_ERROR(builder.status());
  return copies.at(y);
}

absl::Status Expand(Graph& graph, Node& node, const PassManager& manager) {
  ABSL_ASSIGN_OR_RETURN(Values variables, NamedValues(node, "xs"));
  ABSL_ASSIGN_OR_RETURN(const Values others, NamedValues(node, "zs"));
  ABSL_ASSIGN_OR_RETURN(const Values y, NamedValues(node, "y"));
  const bool has_results = node.num_results() <= std::ssize(variables);
  variables.insert(variables.end(), others.begin(), others.end());
  if (y.size() != 1 || !has_results || node.num_operands() != std::ssize(variables) ||
      std::ranges::count(node.operands(), nullptr) > 0) {
    return Invalid("it needs one y, an operand for each of xs and zs, and at most a result for each of xs");
  }
  Model function{.opset = manager.model().opset};
  for (const Value* operand : node.operands()) function.graph->AddInput("", operand->type());
  ABSL_ASSIGN_OR_RETURN(Value* const loss, Isolate(variables, y.front(), *function.graph));
  const auto by = function.graph->inputs().first(node.num_results());
  ABSL_ASSIGN_OR_RETURN(Values gradients, AppendGradients(*function.graph, loss, {by.begin(), by.end()}));
  function.graph->SetOutputs(std::move(gradients));
  ABSL_RETURN_IF_ERROR(RemoveUnusedNodes(function));
  if (manager.options().target.is_file) {
    ABSL_RETURN_IF_ERROR(Optimize(function));
    ABSL_RETURN_IF_ERROR(PassManager(function).Run(SpellOutGradientsPass()).status());
  }
  Builder builder(graph, &node);
  const Values results = builder.Inline(*function.graph, node.operands());
  ABSL_RETURN_IF_ERROR(builder.status());
  // Names must go on meaning what they did, for the next such op.
  for (const Node* added : builder.added()) {
    for (Value* result : added->results()) graph.SetName(result, "");
  }
  ReplaceNode(graph, node, results);
  return graph.ReinferAll().status();
}

absl::StatusOr<bool> ExpandAll(Graph& graph, PassManager& manager) {
  bool changed = false;
  for (Node& node : graph.nodes()) {
    if (!IsGradientOp(node)) continue;
    const std::string subject = node.Describe();
    ABSL_RETURN_IF_ERROR(WithContext(subject, Expand(graph, node, manager)));
    changed = true;
  }
  return changed;
}

}  // namespace

Pass ExpandGradientOpsPass() {
  return Required({"expand-gradient-ops", "Replaces ONNX's Gradient op with the nodes that compute it.", ExpandAll});
}

}  // namespace graphopt
