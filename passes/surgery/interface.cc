// Surgery on a model's inputs and outputs.
#include <algorithm>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/passes/surgery.h"
#include "passes/surgery/operation.h"

namespace graphopt {
namespace {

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

void SetDims(Graph& graph, const Value* input, Dims dims) {
  graph.SetInputType(input->index(), {input->type().dtype, std::move(dims), input->type().container});
}

absl::Status CheckShapeFits(const Value* input, const Dims& dims) {
  const Type& type = input->type();
  if (!type.is_tensor() || (type.shape && type.rank() != std::ssize(dims))) {
    return Invalid("input ", Quoted(input->name()), " is ", type.ToString(), ", so it cannot have the shape ",
                   ToString(dims));
  }
  Sizes pinned;
  for (const Dim& dim : dims) {
    if (dim.is_static()) pinned.push_back(dim.value());
  }
  if (!CountElements(pinned))
    return Invalid("input ", Quoted(input->name()), " cannot have the shape ", ToString(dims));
  return absl::OkStatus();
}

// By the name of a symbol, what takes its place; nothing if the new shapes disagree about that.
using Substitution = std::map<std::string, std::optional<Dim>>;

void Substitute(Graph& graph, const Value* input, const Substitution& substitution) {
  if (!input->type().is_ranked()) return;
  Dims dims = input->type().dims();
  for (Dim& dim : dims) {
    const auto found = substitution.find(dim.ToString());
    if (!dim.is_static() && found != substitution.end() && found->second) dim = *found->second;
  }
  SetDims(graph, input, std::move(dims));
}

// An axis that was static and is no longer.
struct FreedAxis {
  int input;
  int axis;
  int64_t old_size;
};

// Inference accepts what may be right, such as a Reshape of [n,8] to [1,8], so this tries actual sizes.
absl::Status CheckCanVary(const Graph& graph, const std::vector<FreedAxis>& freed, const FreedAxis& tested) {
  const auto dim_of = [&](const FreedAxis& one) { return graph.inputs()[one.input]->type().dim(one.axis); };
  const std::unique_ptr<Graph> trial = graph.Clone();
  absl::Status first_failure;
  const int64_t old_size = tested.old_size;
  // Pooling wants multiples, and a table of positions wants less.
  for (const int64_t size : {2 * old_size, old_size / 2, old_size + 1, old_size - 1}) {
    if (size < 1) continue;
    for (const FreedAxis& one : freed) {
      Dims dims = trial->inputs()[one.input]->type().dims();
      // Axes without a name, or with different ones, may still have to agree.
      dims[one.axis] = dim_of(one) == dim_of(tested) ? size : dim_of(one);
      SetDims(*trial, trial->inputs()[one.input], std::move(dims));
    }
    const absl::Status status = trial->ReinferAll().status();
    if (status.ok()) return status;
    first_failure.Update(WithContext(absl::StrCat("at size ", size), status));
  }
  return Invalid("axis ", tested.axis, " of input ", Quoted(graph.inputs()[tested.input]->name()),
                 " cannot be made dynamic, since the model depends on its size: ", first_failure.message(),
                 "; export the model with a dynamic axis");
}

// Export repeats what the file said about the results of an unknown op, which held for the old sizes.
void ForgetDeclaredSizes(Graph& graph) {
  for (Node& node : graph.nodes()) {
    for (int i = 0; i < node.num_bodies(); ++i) ForgetDeclaredSizes(graph.mutable_body(node, i));
    if (!node.Is<ops::Opaque>()) continue;
    ops::Opaque op = *node.As<ops::Opaque>();
    for (Type& type : op.declared_results) {
      if (type.shape) std::ranges::fill(*type.shape, Dim::Unknown());
    }
    Builder builder(graph, &node);
    ReplaceNode(graph, node, CopyAs(op, node, builder));
  }
}

absl::Status ApplyShapes(Model& model, const std::map<std::string, Dims>& shapes) {
  Graph& graph = *model.graph;
  Substitution substitution;
  std::vector<FreedAxis> freed;
  bool only_narrows = true;
  for (const auto& [name, dims] : shapes) {
    ABSL_ASSIGN_OR_RETURN(const Value* input, FindInput(graph, name));
    ABSL_RETURN_IF_ERROR(CheckShapeFits(input, dims));
    for (int axis = 0; input->type().shape && axis < std::ssize(dims); ++axis) {
      const Dim& old = input->type().dim(axis);
      if (old.is_static()) {
        only_narrows &= old == dims[axis];
        if (!dims[axis].is_static()) freed.push_back({input->index(), axis, old.value()});
      } else if (old.is_named() && dims[axis].is_named()) {
        std::optional<Dim>& entry = substitution.try_emplace(old.ToString(), dims[axis]).first->second;
        if (entry != dims[axis]) entry.reset();
      }
    }
    SetDims(graph, input, dims);
  }
  for (const Value* input : graph.inputs()) {
    if (!shapes.contains(input->name())) Substitute(graph, input, substitution);
    const auto found = model.defaults.find(input->name());
    if (found != model.defaults.end() && Contradict(found->second.type(), input->type())) {
      return Invalid("input ", Quoted(input->name()), " cannot be ", input->type().ToString(),
                     ", since its default is ", found->second.type().ToString());
    }
  }
  ABSL_RETURN_IF_ERROR(WithContext("the model cannot take these input shapes", graph.ReinferAll().status()));
  for (const FreedAxis& axis : freed) ABSL_RETURN_IF_ERROR(CheckCanVary(graph, freed, axis));
  if (!only_narrows) ForgetDeclaredSizes(graph);
  return absl::OkStatus();
}

absl::StatusOr<Values> FindValues(const Graph& graph, const std::vector<std::string>& names) {
  absl::flat_hash_map<std::string_view, Value*> by_name;
  for (size_t i = 0; i < graph.outputs().size(); ++i) by_name.emplace(graph.output_names()[i], graph.outputs()[i]);
  for (Value* input : graph.inputs()) by_name.emplace(input->name(), input);
  for (const Node& node : graph.nodes()) {
    for (Value* result : node.results()) by_name.emplace(result->name(), result);
  }
  Values values;
  absl::flat_hash_set<std::string_view> seen;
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

// An expression such as "height/2" becomes a symbol of that name, since "height" may be cut away.
Type AsInputType(Type type) {
  type.contents.reset();
  for (int axis = 0; type.shape && axis < type.rank(); ++axis) {
    Dim& dim = (*type.shape)[axis];
    if (!dim.is_static()) dim = dim.is_named() ? Dim::Symbol(dim.ToString()) : Dim::Unknown();
  }
  return type;
}

absl::Status Cut(Model& model, const std::vector<std::string>& inputs, const std::vector<std::string>& outputs) {
  Graph& graph = *model.graph;
  ABSL_ASSIGN_OR_RETURN(const Values sources, FindValues(graph, inputs));
  ABSL_ASSIGN_OR_RETURN(Values results, FindValues(graph, outputs));
  if (!outputs.empty()) graph.SetOutputs(std::move(results), outputs);
  const int num_old_inputs = static_cast<int>(graph.inputs().size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    graph.ReplaceAllUses(sources[i], graph.AddInput(inputs[i], AsInputType(sources[i]->type())));
  }
  ABSL_RETURN_IF_ERROR(RemoveUnusedNodes(model));
  for (int i = num_old_inputs - 1; i >= 0; --i) {
    const Value* input = graph.inputs()[i];
    if (input->num_uses() > 0) continue;
    if (std::ranges::count(inputs, input->name()) == 0) model.defaults.erase(input->name());
    graph.EraseInput(i);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SetInputShapes(Model& model, const std::map<std::string, Dims>& shapes) {
  return Operate(model, [&](Model& copy) { return ApplyShapes(copy, shapes); });
}

absl::Status ExtractSubgraph(Model& model, const std::vector<std::string>& inputs,
                             const std::vector<std::string>& outputs) {
  return Operate(model, [&](Model& copy) { return Cut(copy, inputs, outputs); });
}

absl::Status DropOutputs(Model& model, const std::vector<std::string>& names) {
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
}

absl::Status FreezeInputs(Model& model, const std::vector<std::string>& names) {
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
}

}  // namespace graphopt
