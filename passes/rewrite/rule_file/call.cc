#include "passes/rewrite/rule_file/call.h"

#include <algorithm>

#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/core.h"
#include "ir/onnx/opsets/op_spelling.h"

namespace graphopt {
namespace {

// An output has the type of what it replaces, any other result what the function declares.
std::vector<Type> DeclaredResults(const TextNode& node, const TextFunction& function, const Node& replaced) {
  std::vector<Type> types;
  for (const std::string& name : node.results) {
    const auto output = std::ranges::find(function.outputs, name);
    Type& type = types.emplace_back();
    if (output != function.outputs.end()) {
      type = replaced.result(static_cast<int>(output - function.outputs.begin()))->type();
    } else if (function.types.contains(name)) {
      type = function.types.at(name);
      // The file's names for dims mean nothing in the model.
      for (int axis = 0; type.shape && axis < type.rank(); ++axis) {
        if (!type.dim(axis).is_static()) (*type.shape)[axis] = Dim::Unknown();
      }
    }
  }
  return types;
}

}  // namespace

std::string PrefixOfOthers(const TextNode& node) { return node.others_variable + " "; }

bool IsConstant(const TextNode& node) { return node.domain.empty() && node.op == "Constant"; }

const TextNode* CastConstant(const TextFunction& function, const TextNode& node) {
  if (!node.domain.empty() || node.op != "CastLike") return nullptr;
  const auto found = std::ranges::find_if(
      function.nodes, [&](const TextNode& other) { return IsConstant(other) && other.results[0] == node.operands[0]; });
  return found == function.nodes.end() ? nullptr : &*found;
}

absl::StatusOr<Instance> Instantiate(const TextNode& node, absl::Span<Value* const> operands,
                                     const AttributeVariables& variables, const OpRegistry& ops) {
  VersionedNode spelled{node.domain, node.op, node.attributes, {}, static_cast<int>(node.results.size())};
  for (const TextNode::Reference& reference : node.references) {
    const std::optional<Attribute::Value>& value = variables.at(reference.variable);
    if (value) spelled.attributes.push_back({reference.attribute, *value});
  }
  const std::string prefix = PrefixOfOthers(node);
  for (const auto& [variable, value] : variables) {
    if (node.others_variable.empty() || !variable.starts_with(prefix)) continue;
    const std::string name = variable.substr(prefix.size());
    const bool is_named = std::ranges::count(node.references, name, &TextNode::Reference::attribute) > 0;
    if (value && !is_named && !FindAttribute(spelled.attributes, name)) spelled.attributes.push_back({name, *value});
  }
  for (Value* operand : operands) spelled.operands.push_back({operand});
  ABSL_ASSIGN_OR_RETURN(Operator op, Recognize(spelled, node.version, ops));
  return Instance{std::move(op), std::move(spelled.operands)};
}

Values AddInstance(const Instance& instance, int num_results, std::vector<Type> declared_results, Builder& builder) {
  NodeSpec spec{.op = instance.op, .num_results = num_results};
  if (const auto* opaque = instance.op.As<ops::Opaque>()) {
    ops::Opaque declared = *opaque;
    declared.declared_results = std::move(declared_results);
    declared.has_exact_results = true;
    spec.op = declared;
  }
  for (const VersionedNode::Operand& operand : instance.operands) {
    spec.operands.push_back(operand.value || !operand.is_present() ? operand.value : builder.Constant(operand.literal));
  }
  return builder.AddNode(std::move(spec));
}

Rewrite BuildCall(const TextFunction& function, const Values& arguments, const AttributeVariables& variables,
                  const Node& replaced, const OpRegistry& ops, Builder& builder) {
  std::map<std::string, Value*> values;
  const auto define = [&](const std::vector<std::string>& names, const Values& defined) {
    for (size_t i = 0; i < names.size(); ++i) values[names[i]] = defined[i];
  };
  const auto find = [&](const std::vector<std::string>& names) {
    Values found;
    for (const std::string& name : names) found.push_back(name.empty() ? nullptr : values.at(name));
    return found;
  };
  define(function.inputs, arguments);
  for (const TextNode& node : function.nodes) {
    const Values operands = find(node.operands);
    absl::StatusOr<Instance> instance = Instantiate(node, operands, variables, ops);
    if (!instance.ok()) return Refuse("line ", node.line, " cannot be built: ", instance.status().message());
    // Unlike CastLike, Cast has only a constant operand, and so is folded.
    if (CastConstant(function, node) && operands[1]->type().is_tensor()) {
      instance = Instance{ops::Cast{operands[1]->type().dtype}, {{operands[0]}}};
    }
    define(node.results, AddInstance(*instance, static_cast<int>(node.results.size()),
                                     DeclaredResults(node, function, replaced), builder));
  }
  return find(function.outputs);
}

}  // namespace graphopt
