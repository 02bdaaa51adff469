#include "passes/rewrite/matcher.h"

#include <algorithm>

#include "graphopt/ir/ops/core.h"

namespace graphopt {

using Kind = Pattern::Definition::Kind;

std::vector<std::string_view> RequiredOps(const Pattern& pattern) {
  using Kind = Pattern::Definition::Kind;
  const Pattern::Definition& definition = *pattern.definition();
  std::vector<std::string_view> names;
  if (definition.kind != Kind::kOps && definition.kind != Kind::kWhere) return names;
  for (const OpId& op : definition.ops) {
    if (op != kOpId<ops::Opaque> && std::ranges::count(names, op.name) == 0) names.push_back(op.name);
  }
  if (names.size() > 1) names.clear();
  for (const Pattern& child : definition.children) std::ranges::copy(RequiredOps(child), std::back_inserter(names));
  return names;
}

std::vector<OpId> RootOps(const Pattern& pattern) {
  const Pattern::Definition& definition = *pattern.definition();
  if (definition.kind == Kind::kOps) return definition.ops;
  std::vector<OpId> ops;
  for (const Pattern& child : definition.children) {
    const std::vector<OpId> more = RootOps(child);
    if (more.empty()) return {};
    for (const OpId& op : more) {
      if (std::ranges::count(ops, op) == 0) ops.push_back(op);
    }
  }
  return ops;
}

bool Matcher::Search(const Pattern& pattern, absl::FunctionRef<bool(const Match&)> accept) {
  return match_.root().num_results() > 0 && Bind(pattern, match_.root().result(), [&] { return accept(match_); });
}

bool Matcher::Bind(const Pattern& pattern, Value* value, Rest rest) {
  for (const auto& [definition, bound] : match_.bindings_) {
    if (definition != pattern.definition()) continue;
    return bound == value ? rest() : Miss(value, [] { return "be the value that the pattern met before"; });
  }
  match_.bindings_.emplace_back(pattern.definition(), value);
  if (Test(*pattern.definition(), value, rest)) return true;
  match_.bindings_.pop_back();
  return false;
}

bool Matcher::Test(const Pattern::Definition& pattern, Value* value, Rest rest) {
  if (pattern.kind == Kind::kOrAbsent) return value ? Bind(pattern.children[0], value, rest) : rest();
  if (pattern.kind == Kind::kOneOf) {
    return std::ranges::any_of(pattern.children, [&](const Pattern& child) { return Bind(child, value, rest); });
  }
  if (!value) return Miss(value, [] { return "be present"; });
  if (pattern.kind == Kind::kOps) return TestNode(pattern, *value, rest);
  if (pattern.kind == Kind::kAny) return rest();
  return Bind(pattern.children[0], value, [&] {
    return !value || pattern.holds(*value) ? rest() : Miss(value, [&] { return pattern.requirement; });
  });
}

bool Matcher::TestNode(const Pattern::Definition& pattern, const Value& value, Rest rest) {
  const Node* node = value.producer();
  if (!node || std::ranges::count(pattern.ops, node->op().id()) == 0 || (pattern.holds && !pattern.holds(value))) {
    return Miss(&value, [&] { return pattern.requirement; });
  }
  const bool commutes = node->op().Has(kCommutative) && !pattern.children.empty();
  if (commutes && node->num_operands() != std::ssize(pattern.children)) {
    return Miss(&value, [&] { return absl::StrCat("have ", pattern.children.size(), " operands"); });
  }
  ++progress_;
  const bool matched = BindOperands(pattern, *node, 0, false, rest) ||
                       (commutes && node->num_operands() > 1 && BindOperands(pattern, *node, 0, true, rest));
  --progress_;
  return matched;
}

bool Matcher::BindOperands(const Pattern::Definition& pattern, const Node& node, int index, bool swapped, Rest rest) {
  if (index == std::ssize(pattern.children)) return rest();
  return Bind(pattern.children[index], node.operand(swapped && index < 2 ? 1 - index : index), [&] {
    ++progress_;
    const bool matched = BindOperands(pattern, node, index + 1, swapped, rest);
    --progress_;
    return matched;
  });
}

bool Matcher::Miss(const Value* value, absl::FunctionRef<std::string()> requirement) {
  if (!explains_ || progress_ <= miss_progress_) return false;
  miss_progress_ = progress_;
  std::string subject = "an operand";
  if (value) subject = value->producer() ? value->producer()->Describe() : "input " + Quoted(value->name());
  miss_ = absl::StrCat(subject, " must ", requirement());
  return false;
}

}  // namespace graphopt
