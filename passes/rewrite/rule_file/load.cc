// Pairs the functions of a rule file, and finds the mistakes that show without a model.
#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "graphopt/passes/rule_file.h"
#include "ir/support/files.h"
#include "ir/support/guard.h"
#include "passes/rewrite/rule_file/text_pattern.h"

namespace graphopt {
namespace {

// What a file that names no opset means. Stored files rely on it, so it does not follow kLatestOpset.
constexpr int kDefaultOpset = 27;
// The matcher recurses once for each.
constexpr size_t kMaxPatternOperands = 256;
constexpr std::string_view kReplacement = "replacement";

absl::StatusOr<std::string> RuleName(const TextFunction& pattern) {
  if (pattern.name == kReplacement) return InvalidAtLine(pattern.line, "this replacement has no pattern before it");
  std::string name = pattern.name;
  std::ranges::replace(name, '_', '-');
  const auto is_plain = [](char letter) { return absl::ascii_isalnum(letter) || letter == '-'; };
  if (name.empty() || name.front() == '-' || !std::ranges::all_of(name, is_plain)) {
    return InvalidAtLine(pattern.line, "name the rule with letters, digits and hyphens, not ", Quoted(pattern.name));
  }
  return name;
}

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
    if (IsConstant(node) && node.attributes.size() + node.references.size() != 1) {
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

absl::Status CheckVariables(const TextFunction& pattern, const TextFunction& replacement) {
  std::map<std::string, std::string> kinds;
  for (const TextFunction* function : {&pattern, &replacement}) {
    for (const TextNode& node : function->nodes) {
      for (const TextNode::Reference& reference : node.references) {
        if (function == &replacement && !kinds.contains(reference.variable)) {
          return InvalidAtLine(node.line, "the pattern has no variable ", Quoted("@" + reference.variable));
        }
        std::string& kind = kinds[reference.variable];
        if (kind.empty()) kind = reference.kind;
        if (reference.kind.empty() || reference.kind == kind) continue;
        return InvalidAtLine(node.line, "the attribute ", reference.attribute, " must be ", reference.kind, ", but ",
                             Quoted("@" + reference.variable), " is ", kind);
      }
    }
  }
  return absl::OkStatus();
}

// What depends on no variable can be tried at once: the spelling of a mode, say.
absl::Status CheckAttributes(const TextFunction& function, const OpRegistry& ops) {
  for (const TextNode& node : function.nodes) {
    if (!node.references.empty()) continue;
    const absl::Status status = Instantiate(node, {}, {}, ops).status();
    if (!status.ok()) return InvalidAtLine(node.line, status.message());
  }
  return absl::OkStatus();
}

absl::Status CheckPair(const TextFunction& pattern, const TextFunction& replacement, const OpRegistry& ops) {
  for (const TextFunction* function : {&pattern, &replacement}) {
    ABSL_RETURN_IF_ERROR(CheckNames(*function));
    ABSL_RETURN_IF_ERROR(CheckAttributes(*function, ops));
  }
  ABSL_RETURN_IF_ERROR(CheckIsRooted(pattern));
  if (replacement.inputs != pattern.inputs) {
    const auto append = [](std::string* out, const std::string& name) { out->append(Quoted(name)); };
    return InvalidAtLine(replacement.line, "the replacement must have the inputs of its pattern: ",
                         absl::StrJoin(pattern.inputs, ", ", append));
  }
  if (replacement.outputs.size() != pattern.outputs.size()) {
    return InvalidAtLine(replacement.line,
                         "the replacement must have as many outputs as its pattern: ", pattern.outputs.size());
  }
  return CheckVariables(pattern, replacement);
}

Rule MakeRule(std::string name, const TextFunction& function, const TextFunction& replacement,
              const std::shared_ptr<const OpRegistry>& ops) {
  const auto pattern = std::make_shared<const TextPattern>(function, ops);
  return {std::move(name), function.doc, pattern->root(), [=](const Match& m, Builder& b) -> Rewrite {
            const absl::StatusOr<Variables> variables = pattern->Confirm(m);
            if (!variables.ok()) return Refuse(variables.status().message());
            return BuildCall(replacement, pattern->Arguments(m), *variables, m.root(), *ops, b);
          }};
}

}  // namespace

absl::StatusOr<Rules> RulesFromText(std::string_view text, const OpRegistry& ops) try {
  ABSL_ASSIGN_OR_RETURN(const std::vector<TextFunction> functions, ParseFunctions(text, kDefaultOpset));
  if (functions.empty()) return Invalid("there is no rule in it; write a pattern and its replacement");
  const auto shared_ops = std::make_shared<const OpRegistry>(ops);
  Rules rules;
  for (size_t i = 0; i < functions.size(); i += 2) {
    const TextFunction& pattern = functions[i];
    ABSL_ASSIGN_OR_RETURN(std::string name, RuleName(pattern));
    if (i + 1 == functions.size() || functions[i + 1].name != kReplacement) {
      return InvalidAtLine(pattern.line, "the pattern ", name, " must be followed by a function named ", kReplacement);
    }
    ABSL_RETURN_IF_ERROR(CheckPair(pattern, functions[i + 1], ops));
    rules.push_back(MakeRule(std::move(name), pattern, functions[i + 1], shared_ops));
  }
  return rules;
} catch (...) {
  return Caught("read the rules");
}

absl::StatusOr<Rules> LoadRules(const std::filesystem::path& path, const OpRegistry& ops) try {
  ABSL_ASSIGN_OR_RETURN(const SharedBytes bytes, ReadFile(path));
  absl::StatusOr<Rules> rules = RulesFromText(bytes.view, ops);
  if (!rules.ok()) return WithContext(Quoted(path.string()), rules.status());
  return rules;
} catch (...) {
  return Caught("read the rules");
}

}  // namespace graphopt
