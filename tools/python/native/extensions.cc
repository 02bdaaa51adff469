#include "tools/python/native/extensions.h"

#include "absl/cleanup/cleanup.h"
#include "passes/rewrite/rule_file/function_checks.h"
#include "passes/rewrite/rule_file/text_pattern.h"
#include "tools/python/native/arrays.h"
#include "tools/python/native/bindings.h"
#include "tools/python/native/building.h"

namespace graphopt::python {
namespace {

TextFunction FunctionOf(nb::handle pattern) {
  const std::vector<std::string> optional = StringsOf(pattern.attr("optional_inputs"));
  TextFunction function{.inputs = StringsOf(pattern.attr("inputs")),
                        .optional_inputs = {optional.begin(), optional.end()},
                        .outputs = StringsOf(pattern.attr("outputs"))};
  for (const nb::handle traced : pattern.attr("nodes")) {
    TextNode node = NodeOfCall(traced.attr("call"));
    node.operands = StringsOf(traced.attr("inputs"));
    node.results = StringsOf(traced.attr("outputs"));
    for (const auto [attribute, variable] : nb::cast<nb::dict>(traced.attr("variables"))) {
      node.references.push_back({StringOf(attribute), StringOf(variable)});
    }
    node.allows_other_attributes = nb::cast<bool>(traced.attr("allows_other_attributes"));
    absl::StatusOr<TextNode> checked = CheckedNode(node);
    if (!checked.ok()) Raise(InvalidAtLine(node.line, checked.status().message()));
    function.line = node.line;
    function.nodes.push_back(*std::move(checked));
  }
  return function;
}

// Hands `use` a graph that is Python's until it returns.
absl::Status Lend(Scope lent, absl::FunctionRef<void(const GraphHandle&)> use) {
  return Call::BackInPython([&] {
    const auto scope = std::make_shared<Scope>(std::move(lent));
    const absl::Cleanup close = [&] { scope->graph = nullptr; };
    use({scope, *scope->graph});
  });
}

Rule RuleOf(const TextFunction& function, nb::handle variant, const std::shared_ptr<const OpRegistry>& ops) {
  const auto pattern = std::make_shared<const TextPattern>(function, ops);
  std::vector<std::string> names = function.inputs;
  for (const TextNode& node : function.nodes) names.insert(names.end(), node.results.begin(), node.results.end());
  const auto rewrite = [pattern, names, variant](const Match& match, Builder& builder) -> Rewrite {
    const absl::StatusOr<AttributeVariables> variables = pattern->Confirm(match);
    if (!variables.ok()) return Refuse(variables.status().message());
    Rewrite answer = Refuse("it raised an exception");
    Lend({.graph = const_cast<Graph*>(&match.root().graph())}, [&](const GraphHandle& graph) {
      nb::dict bound;
      for (const std::string& name : names) bound[ToStr(name)] = HandleOrNone(graph, pattern->Find(match, name));
      for (const auto& [name, value] : *variables) bound[ToStr(name)] = value ? ToPython(*value) : nb::none();
      answer = BuildReplacement(graph, match.root(), builder,
                                [&] { return variant.attr("rewrite")(graph, graph.To(match.root()), bound); });
    }).IgnoreError();
    return answer;
  };
  return {function.name, function.doc, pattern->root(), rewrite};
}

Pass PassOf(nb::handle pass) {
  const std::string name = StringOf(pass.attr("name"));
  const auto run = [pass, name](Graph& graph, PassManager& manager) -> absl::StatusOr<bool> {
    bool has_changed = false;
    ABSL_RETURN_IF_ERROR(Lend({&graph, &manager, name}, [&](const GraphHandle& handle) {
      pass.attr("function")(handle);
      has_changed = handle.scope().has_changed;
    }));
    if (has_changed) ABSL_RETURN_IF_ERROR(graph.ReinferAll().status());
    return has_changed;
  };
  return {name, StringOf(pass.attr("description")), run};
}

}  // namespace

std::function<absl::Status(Extensions&)> ExtensionsOf(nb::handle rules, nb::handle passes) {
  std::vector<std::pair<TextFunction, nb::handle>> patterns;
  for (const nb::handle variant : rules) {
    TextFunction& function = patterns.emplace_back(FunctionOf(variant.attr("trace")), variant).first;
    function.name = StringOf(variant.attr("name"));
    function.doc = StringOf(variant.attr("description"));
  }
  std::vector<Pass> added;
  for (const nb::handle pass : passes) added.push_back(PassOf(pass));
  return [patterns, added](Extensions& extensions) {
    const auto ops = patterns.empty() ? nullptr : std::make_shared<const OpRegistry>(extensions.ops);
    for (const auto& [function, variant] : patterns) extensions.rules.push_back(RuleOf(function, variant, ops));
    extensions.passes.insert(extensions.passes.end(), added.begin(), added.end());
    return absl::OkStatus();
  };
}

void BindRules(nb::module_& module) {
  module.def("check_pattern", [](nb::handle trace) { Check(CheckPattern(FunctionOf(trace), OpRegistry::Builtin())); });
}

}  // namespace graphopt::python
