// Surgery that changes which inputs and outputs a model has.
#include <algorithm>
#include <set>

#include "graphopt/ir/ops/cast.h"
#include "graphopt/passes/surgery.h"
#include "ir/support/guard.h"
#include "ir/support/hash_map.h"
#include "ir/types/symbols.h"
#include "passes/surgery/operation.h"

namespace graphopt {
namespace {

absl::StatusOr<Values> FindValues(const Graph& graph, const std::vector<std::string>& names) {
  HashMap<std::string_view, Value*> by_name;
  for (size_t i = 0; i < graph.outputs().size(); ++i) by_name.emplace(graph.output_names()[i], graph.outputs()[i]);
  for (Value* input : graph.inputs()) by_name.emplace(input->name(), input);
  for (const Node& node : graph.nodes()) {
    for (Value* result : node.results()) by_name.emplace(result->name(), result);
  }
  Values values;
  HashSet<std::string_view> seen;
  for (const std::string& name : names) {
    if (name.empty() || !by_name.contains(name)) {
      return Invalid("the main graph has no value ", Quoted(name), "; name an input or a node's output, not a node");
    }
    if (!seen.insert(name).second) return Invalid(Quoted(name), " is named twice");
    if (by_name[name]->type().dtype == DType::kUndefined && by_name[name]->producer() &&
        std::ranges::count(graph.output_names(), name) == 0) {
      return Unsupported("the type of ", Quoted(name), " is unknown; cut elsewhere, or declare it in value_info");
    }
    values.push_back(by_name[name]);
  }
  return values;
}

absl::Status Cut(Model& model, const std::vector<std::string>& inputs, const std::vector<std::string>& outputs) {
  Graph& graph = *model.graph;
  ABSL_ASSIGN_OR_RETURN(const Values sources, FindValues(graph, inputs));
  ABSL_ASSIGN_OR_RETURN(Values results, FindValues(graph, outputs));
  if (!outputs.empty()) graph.SetOutputs(std::move(results), outputs);
  const int num_old_inputs = static_cast<int>(graph.inputs().size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    graph.ReplaceAllUses(sources[i], graph.AddInput(inputs[i], sources[i]->type()));
  }
  ABSL_RETURN_IF_ERROR(RemoveUnusedNodes(model));
  for (int i = num_old_inputs - 1; i >= 0; --i) {
    const Value* input = graph.inputs()[i];
    if (input->num_uses() > 0) continue;
    if (std::ranges::count(inputs, input->name()) == 0) model.defaults.erase(input->name());
    graph.EraseInput(i);
  }
  // What tied the inputs' sizes together may be cut away.
  for (const Value* input : graph.inputs()) {
    graph.SetInputType(input->index(), WithOwnSymbols(input->type(), input->index()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ExtractSubgraph(Model& model, const std::vector<std::string>& inputs,
                             const std::vector<std::string>& outputs) {
  return Operate(model, [&](Model& copy) { return Cut(copy, inputs, outputs); });
}

absl::Status DropOutputs(Model& model, const std::vector<std::string>& names) try {
  const std::vector<std::string>& all = model.graph->output_names();
  for (const std::string& name : names) {
    if (std::ranges::count(all, name) == 0) return NoSuch("output", name, all);
  }
  return Operate(model, [&](Model& copy) {
    Values kept;
    std::vector<std::string> kept_names;
    for (size_t i = 0; i < all.size(); ++i) {
      if (std::ranges::count(names, all[i]) > 0) continue;
      kept.push_back(copy.graph->outputs()[i]);
      kept_names.push_back(all[i]);
    }
    if (kept.empty()) return Invalid("no output would be left");
    copy.graph->SetOutputs(std::move(kept), std::move(kept_names));
    return RemoveUnusedNodes(copy);
  });
} catch (...) {
  return Caught("change the model");
}

absl::Status SetElementTypes(Model& model, const std::map<std::string, DType>& inputs,
                             const std::map<std::string, DType>& outputs) {
  return Operate(model, [&](Model& copy) -> absl::Status {
    Graph& graph = *copy.graph;
    for (const auto& [name, dtype] : inputs) {
      ABSL_ASSIGN_OR_RETURN(Value* const input, FindInput(graph, name));
      if (input->type().dtype == dtype) continue;
      if (copy.defaults.contains(name)) return Invalid("input ", Quoted(name), " has a default of its present type");
      ABSL_RETURN_IF_ERROR(RetypeInput(graph, input, dtype));
    }
    const std::vector<std::string> names = graph.output_names();
    Values results(graph.outputs().begin(), graph.outputs().end());
    Builder builder(graph);
    for (const auto& [name, dtype] : outputs) {
      const auto found = std::ranges::find(names, name);
      if (found == names.end()) return NoSuch("output", name, names);
      Value*& result = results[found - names.begin()];
      if (result->type().dtype != dtype) result = builder.Add(ops::Cast{dtype}, result);
    }
    graph.SetOutputs(std::move(results), names);
    return builder.status();
  });
}

absl::Status FreezeInputs(Model& model, const std::vector<std::string>& names) try {
  for (const std::string& name : names) {
    ABSL_RETURN_IF_ERROR(FindInput(*model.graph, name).status());
    if (!model.defaults.contains(name)) return Invalid("input ", Quoted(name), " has no default to freeze");
  }
  const std::set<std::string> chosen(names.begin(), names.end());
  return Operate(model, [&](Model& copy) {
    Graph& graph = *copy.graph;
    for (int i = static_cast<int>(graph.inputs().size()) - 1; i >= 0; --i) {
      Value* input = graph.inputs()[i];
      const auto found = copy.defaults.find(input->name());
      if (found == copy.defaults.end() || (!chosen.empty() && !chosen.contains(input->name()))) continue;
      Value* constant = Builder(graph, graph.first()).Constant(found->second);
      graph.SetName(constant, input->name());
      graph.ReplaceAllUses(input, constant);
      graph.EraseInput(i);
      copy.defaults.erase(found);
    }
    return absl::OkStatus();
  });
} catch (...) {
  return Caught("change the model");
}

}  // namespace graphopt
