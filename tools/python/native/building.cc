#include "tools/python/native/building.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "ir/onnx/opsets/unknown_ops.h"
#include "ir/types/symbols.h"
#include "passes/rewrite/rule_file/call.h"
#include "tools/python/native/arrays.h"

namespace graphopt::python {
namespace {

// Of two nodes of one graph. It takes as many steps as the nearer of them is from the other or from the end.
bool Precedes(const Node& first, const Node& second) {
  for (const Node *a = &first, *b = &second; a && b != &first; a = a->next(), b = b->next()) {
    if (!b || a == &second) return true;
  }
  return false;
}

Scope& ScopeToChange(const GraphHandle& graph) {
  if (&*graph != graph.scope().graph) Raise(Invalid("a body is changed by a pass or a rule, not through its node"));
  Scope& scope = graph.scope();
  if (!scope.owner && scope.borrower != std::this_thread::get_id()) {
    Raise(Invalid("only the thread that runs a rule or a pass can change its graph"));
  }
  return scope;
}

Scope& ScopeOfModel(const GraphHandle& graph) {
  Scope& scope = ScopeToChange(graph);
  if (!scope.owner || scope.builder) Raise(Invalid("a rewrite cannot change the inputs or outputs of a graph"));
  return scope;
}

// Runs `add`, which must not call Python, on the builder for the place where nodes go now.
template <typename Add>
auto WithBuilder(const GraphHandle& graph, const Add& add) {
  Scope& scope = ScopeToChange(graph);
  if (!scope.builder && !scope.owner) Raise(Invalid("a pass adds nodes only within graph.replace"));
  Builder own(*scope.graph);
  absl::Cleanup discard = [&] { own.Discard(); };
  Builder& builder = scope.builder ? *scope.builder : own;
  auto result = add(builder);
  Check(builder.status());
  std::move(discard).Cancel();
  return result;
}

// The value, as a new node may read it.
Value* Reach(const GraphHandle& graph, const ValueHandle& handle, Builder& builder) {
  if (&handle->graph() != &*graph) Raise(Invalid("the value ", Quoted(handle->name()), " belongs to another graph"));
  auto* const value = const_cast<Value*>(&*handle);
  const Node* const replaced = graph.scope().replaced;
  if (!replaced || !value->producer() || Precedes(*value->producer(), *replaced)) return value;
  if (value->constant() && value->producer() != replaced) return builder.Constant(*value->constant());
  Raise(Invalid("a replacement for ", replaced->Describe(), " cannot use the result of ", value->producer()->Describe(),
                ", which does not come before it"));
}

// Nothing can infer the results of a custom op, but they have the types of what they replace.
void DeclareResults(Values& values, const Node& replaced, Builder& builder) {
  for (const Node* node : std::vector(builder.added())) {
    const auto* opaque = node->As<ops::Opaque>();
    if (!IsUnknown(node->op()) || !opaque->declared_results.empty() || node->is_used()) continue;
    Instance instance{node->op()};
    for (Value* operand : node->operands()) instance.operands.push_back({operand});
    std::vector<Type> types(node->num_results());
    const auto is_its = [&](const Value* value) { return value && value->producer() == node; };
    for (int i = 0; i < std::ssize(values); ++i) {
      if (is_its(values[i])) types[values[i]->index()] = replaced.result(i)->type();
    }
    const Values declared = AddInstance(instance, node->num_results(), std::move(types), builder);
    for (Value*& value : values) value = is_its(value) ? declared[value->index()] : value;
  }
}

Dim DimOf(nb::handle dim) {
  if (dim.is_none()) return Dim::Unknown();
  if (nb::isinstance<nb::str>(dim) && nb::len(dim) > 0) return Dim::Symbol(StringOf(dim));
  if (int64_t size = 0; nb::try_cast(dim, size) && size >= 0) return size;
  Raise(Invalid("a dim is a size, a name or None, not ", StringOf(nb::repr(dim))));
}

void ExplainMiss(const Scope& scope, const Node& node, std::string_view reason) {
  for (PassObserver* observer : scope.manager->options().observers) {
    if (observer->WantsMisses(scope.name)) observer->OnMiss(scope.name, node, reason);
  }
}

}  // namespace

TextNode NodeOfCall(nb::handle call) {
  TextNode node{nb::cast<int>(call.attr("line")), StringOf(call.attr("domain")), StringOf(call.attr("op_type"))};
  node.version = node.domain.empty() ? kPythonOpset : 1;
  if (!call.attr("version").is_none()) node.version = nb::cast<int>(call.attr("version"));
  if (node.version < 1 || (node.domain.empty() && node.version > kLatestOpset)) {
    Raise(Invalid("there is no opset ", node.version));
  }
  node.attributes = AttributesOf(call.attr("attributes"));
  return node;
}

ValueHandle AddConstant(const GraphHandle& graph, nb::handle array) {
  const Tensor tensor = CopyTensor(array);
  return WithBuilder(graph, [&](Builder& builder) { return graph.To(*builder.Constant(tensor)); });
}

std::vector<ValueHandle> AddNode(const GraphHandle& graph, nb::handle call, const nb::list& operands, int num_results,
                                 const std::vector<ValueHandle>& like) {
  TextNode text = NodeOfCall(call);
  std::vector<std::optional<ValueHandle>> handles;
  std::vector<DType> dtypes;
  for (const nb::handle operand : operands) {
    const bool is_value = nb::isinstance<ValueHandle>(operand);
    handles.push_back(is_value ? std::optional(nb::cast<ValueHandle>(operand)) : std::nullopt);
    dtypes.push_back(is_value ? (*handles.back())->type().dtype : DType::kUndefined);
    text.operands.emplace_back(operand.is_none() ? "" : "operand");
  }
  text.results.assign(num_results, "result");
  text = Checked(CheckedNode(text));
  std::vector<Tensor> literals(handles.size());
  for (int i = 0; i < std::ssize(handles); ++i) {
    if (handles[i] || operands[i].is_none()) continue;
    literals[i] = CopyTensor(FromPackage("_arrays", "literal")(operands[i], ToNumPy(ImpliedType(text, i, dtypes))));
  }
  std::vector<Type> declared;
  declared.reserve(like.size());
  for (const ValueHandle& value : like) declared.push_back(value->type());
  return WithBuilder(graph, [&](Builder& builder) {
    Values values;
    for (size_t i = 0; i < text.operands.size(); ++i) {
      const bool is_literal = literals[i].dtype() != DType::kUndefined;
      values.push_back(handles[i] ? Reach(graph, *handles[i], builder)
                                  : (is_literal ? builder.Constant(literals[i]) : nullptr));
    }
    const Instance instance = Checked(Instantiate(text, values, {}, OpRegistry::Builtin()));
    std::vector<ValueHandle> results;
    for (const Value* result : AddInstance(instance, num_results, declared, builder))
      results.push_back(graph.To(*result));
    return results;
  });
}

ValueHandle AddInput(const GraphHandle& graph, const nb::str& name, nb::handle dtype, nb::handle shape) {
  Type type{DTypeFromPython(dtype)};
  if (!shape.is_none()) {
    type.shape.emplace();
    for (const nb::handle dim : shape) type.shape->push_back(DimOf(dim));
  }
  const std::string text = StringOf(name);
  Graph& target = *ScopeOfModel(graph).graph;
  if (text.empty() || std::ranges::count(target.inputs(), text, &Value::name) > 0) {
    Raise(Invalid("an input needs a name of its own, not ", Quoted(text)));
  }
  return graph.To(*target.AddInput(text, WithOwnSymbols(type, static_cast<int>(target.inputs().size()))));
}

void AddOutput(const GraphHandle& graph, const nb::str& name, const ValueHandle& value) {
  const std::string text = StringOf(name);
  Graph& target = *ScopeOfModel(graph).graph;
  std::vector<std::string> names = target.output_names();
  const bool is_other_input = std::ranges::any_of(
      target.inputs(), [&](const Value* input) { return input->name() == text && input != &*value; });
  if (text.empty() || is_other_input || std::ranges::count(names, text) > 0) {
    Raise(Invalid("an output needs a name of its own, not ", Quoted(text)));
  }
  Values outputs(target.outputs().begin(), target.outputs().end());
  outputs.push_back(WithBuilder(graph, [&](Builder& builder) { return Reach(graph, value, builder); }));
  names.push_back(text);
  target.SetOutputs(std::move(outputs), std::move(names));
}

Rewrite BuildReplacement(const GraphHandle& graph, const Node& node, Builder& builder,
                         absl::FunctionRef<nb::object()> build) {
  Scope& scope = graph.scope();
  scope.builder = &builder;
  scope.replaced = &node;
  const absl::Cleanup end = [&] { scope.builder = nullptr, scope.replaced = nullptr; };
  const nb::object answer = build();
  if (nb::isinstance<nb::str>(answer)) return Refuse(StringOf(answer));
  Values values;
  for (const nb::handle value : answer) {
    values.push_back(value.is_none() ? nullptr : Reach(graph, nb::cast<ValueHandle>(value), builder));
  }
  if (std::ssize(values) > node.num_results()) {
    Raise(Invalid("the replacement gives ", values.size(), " values, but ", node.Describe(), " has ",
                  node.num_results()));
  }
  values.resize(node.num_results());
  DeclareResults(values, node, builder);
  return values;
}

bool Replace(const GraphHandle& graph, const NodeHandle& handle, const nb::callable& build) {
  Scope& scope = ScopeToChange(graph);
  if (!scope.manager || scope.builder) Raise(Invalid("a graph cannot be changed while a replacement is being built"));
  if (&handle->graph() != scope.graph) Raise(Invalid(handle->Describe(), " belongs to another graph"));
  auto& node = const_cast<Node&>(*handle);
  if (!node.is_used() || !scope.manager->Allows(scope.name)) return false;

  Edit edit(*scope.manager, *scope.graph, &node, scope.name);
  // What was built is gone in the end, unless the edit keeps it.
  const auto forget_built = [&] {
    for (const Node* built : edit.builder().added()) scope.erased.insert(built->id());
  };
  absl::Cleanup on_exception = forget_built;
  const Rewrite rewrite =
      BuildReplacement(graph, node, edit.builder(), [&] { return FromPackage("_ops", "replacement")(graph, build); });
  std::move(on_exception).Invoke();
  if (!rewrite.refusal.empty()) return ExplainMiss(scope, node, rewrite.refusal), false;

  Edit::Replacements replacements;
  for (Value* result : node.results()) {
    if (result->num_uses() > 0) replacements.emplace_back(result, rewrite.values[result->index()]);
  }
  // An observer may call Python meanwhile. And if this throws, nobody knows which nodes are left.
  Graph* const edited = std::exchange(scope.graph, nullptr);
  const absl::StatusOr<bool> applied = edit.Commit(std::move(replacements));
  scope.graph = edited;
  if (!Checked(applied)) return ExplainMiss(scope, node, edit.refusal()), false;
  for (const Node* kept : edit.added()) scope.erased.erase(kept->id());
  scope.erased.insert(edit.erased().begin(), edit.erased().end());
  return scope.has_changed = true;
}

}  // namespace graphopt::python
