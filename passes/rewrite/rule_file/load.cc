// Pairs the functions of a rule file, and holds each replacement against its pattern.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "graphopt/passes/rule_file.h"
#include "ir/support/files.h"
#include "ir/support/guard.h"
#include "passes/rewrite/rule_file/function_checks.h"
#include "passes/rewrite/rule_file/text_pattern.h"

namespace graphopt {
namespace {

// What a file that names no opset means. Stored files rely on it, so it does not follow kLatestOpset.
constexpr int kDefaultOpset = 27;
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

absl::Status CheckVariables(const TextFunction& pattern, const TextFunction& replacement) {
  std::map<std::string, std::string> kinds;
  for (const TextFunction* function : {&pattern, &replacement}) {
    for (const TextNode& node : function->nodes) {
      std::vector<TextNode::Reference> references = node.references;
      if (!node.others_variable.empty()) references.push_back({"_", node.others_variable, "a list of attributes"});
      for (const TextNode::Reference& reference : references) {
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

absl::Status CheckPair(const TextFunction& pattern, const TextFunction& replacement, const OpRegistry& ops) {
  ABSL_RETURN_IF_ERROR(CheckPattern(pattern, ops));
  ABSL_RETURN_IF_ERROR(CheckFunction(replacement, ops));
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
            const absl::StatusOr<AttributeVariables> variables = pattern->Confirm(m);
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
