#include "passes/rewrite/rule_file/function_checks.h"

#include <algorithm>
#include <set>

#include "passes/rewrite/rule_file/call.h"

namespace graphopt {
namespace {

// The matcher recurses once for each.
constexpr size_t kMaxPatternOperands = 256;

absl::Status CheckNames(const TextFunction& function) {
  std::set<std::string> defined;
  const auto define = [&](const std::string& name, int line) {
    if (name.empty() || defined.insert(name).second) return absl::OkStatus();
    return InvalidAtLine(line, "the name ", Quoted(name), " is defined twice");
  };
  for (const std::string& input : function.inputs) ABSL_RETURN_IF_ERROR(define(input, function.line));
  for (const TextNode& node : function.nodes) {
    for (const std::string& operand : node.operands) {
      if (operand.empty() || defined.contains(operand)) continue;
      return InvalidAtLine(node.line, Quoted(operand), " is neither an input nor the result of an earlier node");
    }
    if (node.results.empty()) return InvalidAtLine(node.line, "the node has no result");
    if (IsConstant(node) && (node.attributes.size() + node.references.size() != 1 || !node.others_variable.empty())) {
      return InvalidAtLine(node.line, "a Constant has one attribute, such as <value_float = 0.5>");
    }
    for (const std::string& result : node.results) ABSL_RETURN_IF_ERROR(define(result, node.line));
  }
  for (const std::string& output : function.outputs) {
    if (!defined.contains(output)) return InvalidAtLine(function.line, "nothing defines the output ", Quoted(output));
  }
  for (const auto& [name, type] : function.types) {
    if (!defined.contains(name)) return InvalidAtLine(function.line, "nothing defines ", Quoted(name));
  }
  return absl::OkStatus();
}

// The matcher walks from the last node toward the operands, and sees nothing else.
absl::Status CheckIsRooted(const TextFunction& pattern) {
  if (pattern.nodes.empty() || IsConstant(pattern.nodes.back()) || CastConstant(pattern, pattern.nodes.back())) {
    return InvalidAtLine(pattern.line, "a pattern must end in a node that is no constant");
  }
  if (pattern.outputs != pattern.nodes.back().results) {
    return InvalidAtLine(pattern.nodes.back().line,
                         "the results of a pattern's last node must be its outputs, in order");
  }
  std::set<std::string> reached(pattern.outputs.begin(), pattern.outputs.end());
  size_t operands = 0;
  for (auto node = pattern.nodes.rbegin(); node != pattern.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->results,
                             [&](const auto& name) { return !name.empty() && reached.contains(name); })) {
      return InvalidAtLine(node->line, "this node does not lead to the pattern's output");
    }
    reached.insert(node->operands.begin(), node->operands.end() - (CastConstant(pattern, *node) ? 1 : 0));
    operands += node->operands.size();
    if (operands > kMaxPatternOperands) {
      return InvalidAtLine(pattern.line, "the pattern has more than ", kMaxPatternOperands, " operands; split it");
    }
  }
  for (const std::string& input : pattern.inputs) {
    if (input.empty() || !reached.contains(input)) {
      return InvalidAtLine(pattern.line, "the pattern does not read its input ", Quoted(input));
    }
  }
  return absl::OkStatus();
}

// What depends on no variable can be tried at once: the spelling of a mode, say.
absl::Status CheckAttributes(const TextFunction& function, const OpRegistry& ops) {
  for (const TextNode& node : function.nodes) {
    if (!node.references.empty() || node.allows_other_attributes) continue;
    const absl::Status status = Instantiate(node, {}, {}, ops).status();
    if (!status.ok()) return InvalidAtLine(node.line, status.message());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckFunction(const TextFunction& function, const OpRegistry& ops) {
  ABSL_RETURN_IF_ERROR(CheckNames(function));
  return CheckAttributes(function, ops);
}

absl::Status CheckPattern(const TextFunction& pattern, const OpRegistry& ops) {
  ABSL_RETURN_IF_ERROR(CheckFunction(pattern, ops));
  return CheckIsRooted(pattern);
}

}  // namespace graphopt
