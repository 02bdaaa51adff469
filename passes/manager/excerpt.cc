#include "passes/manager/excerpt.h"

#include <unordered_map>

#include "graphopt/ir/builder.h"
#include "ir/types/symbols.h"

namespace graphopt {
namespace {

NodeSet FindNeeded(const Values& outputs, const NodeSet& nodes) {
  NodeSet needed;
  for (Values pending = outputs; !pending.empty();) {
    const Value* value = pending.back();
    pending.pop_back();
    if (!value || value->constant() || !nodes.contains(value->producer())) continue;
    if (!needed.insert(value->producer()).second) continue;
    for (Value* operand : value->producer()->operands_and_captures()) pending.push_back(operand);
  }
  return needed;
}

}  // namespace

absl::StatusOr<Excerpt> MakeExcerpt(const Values& outputs, const NodeSet& nodes, int opset) {
  Excerpt excerpt{{.opset = opset}};
  if (outputs.empty()) return excerpt;
  Graph& graph = *excerpt.model.graph;
  Builder builder(graph);
  std::unordered_set<std::string> taken = {""};
  const auto unique_name = [&](const Value& value) {
    std::string name = value.name();
    while (!taken.insert(name).second) name = absl::StrCat("value_", taken.size(), "_", name);
    return name;
  };
  std::unordered_map<const Value*, Value*> copies = {{nullptr, nullptr}};
  const auto copy_of = [&](Value* value) {
    if (const auto found = copies.find(value); found != copies.end()) return found->second;
    if (const Tensor* constant = value->constant()) {
      graph.SetName(copies[value] = builder.Constant(*constant), value->name());
      return copies[value];
    }
    excerpt.sources.push_back(value);
    return copies[value] = graph.AddInput(unique_name(*value),
                                          WithOwnSymbols(value->type(), static_cast<int>(graph.inputs().size())));
  };
  const auto copies_of = [&](absl::Span<Value* const> values) {
    Values result;
    for (Value* value : values) result.push_back(copy_of(value));
    return result;
  };
  const NodeSet needed = FindNeeded(outputs, nodes);
  for (const Node& node : outputs.front()->graph().nodes()) {
    if (!needed.contains(&node)) continue;
    for (Value* copy : builder.Copy(node, copies_of(node.operands_and_captures()))) {
      graph.SetName(copy, node.result(copy->index())->name());
      copies[node.result(copy->index())] = copy;
    }
  }
  Values results = copies_of(outputs);
  ABSL_RETURN_IF_ERROR(builder.status());
  std::vector<std::string> names;
  for (const Value* result : results) names.push_back(result->producer() ? unique_name(*result) : result->name());
  graph.SetOutputs(std::move(results), std::move(names));
  return excerpt;
}

}  // namespace graphopt
