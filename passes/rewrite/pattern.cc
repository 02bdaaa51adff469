#include "graphopt/passes/pattern.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "graphopt/ir/ops/core.h"
#include "passes/rewrite/matcher.h"

namespace graphopt {
namespace {

using Kind = Pattern::Definition::Kind;

Pattern Define(Pattern::Definition definition) {
  return Pattern(std::make_shared<const Pattern::Definition>(std::move(definition)));
}

}  // namespace

Pattern Pattern::OfOps(std::vector<OpId> ops, std::vector<Pattern> operands) {
  std::string requirement =
      "come from " + absl::StrJoin(ops, " or ", [](std::string* out, const OpId& op) { out->append(op.name); });
  return Define({Kind::kOps, std::move(operands), std::move(ops), nullptr, std::move(requirement)});
}

Pattern::Definition ResultOfNamed(const OpRegistry& ops, std::string_view domain, std::string_view name, int index,
                                  std::vector<Pattern> operands) {
  Pattern::Definition definition{Kind::kOps, std::move(operands), Ops<ops::Opaque>()};
  for (const OpDef* def : ops.Find(domain, name)) definition.ops.push_back(def->id);
  definition.holds = [index, domain = std::string(domain), name = std::string(name)](const Value& value) {
    return value.index() == index && value.producer()->op().name() == name && value.producer()->op().domain() == domain;
  };
  definition.requirement = absl::StrCat("come from ", name);
  return definition;
}

Pattern Op(std::string_view domain, std::string_view name, std::vector<Pattern> operands, const OpRegistry& ops) {
  return Define(ResultOfNamed(ops, domain, name, 0, std::move(operands)));
}

Pattern Pattern::Where(std::function<bool(const Value&)> holds, std::string requirement) const {
  return Define({Kind::kWhere, {*this}, {}, std::move(holds), std::move(requirement)});
}

Pattern Pattern::UsedOnce() const {
  return Where([](const Value& value) { return value.num_uses() == 1; }, "have no other use");
}

Pattern Pattern::Ranked() const {
  return Where([](const Value& value) { return value.type().is_ranked(); }, "have a known rank");
}

Pattern Pattern::OrAbsent() const { return Define({Kind::kOrAbsent, {*this}}); }

Pattern Any() { return Define({Kind::kAny}); }

Pattern Const() {
  return Any().Where([](const Value& value) { return value.constant() != nullptr; }, "be a constant");
}

Pattern Number(double value, double tolerance) {
  const auto holds = [=](const Value& candidate) {
    const std::optional<double> uniform = candidate.constant()->UniformValue();
    return uniform && (*uniform == value || std::abs(*uniform - value) <= tolerance * std::abs(value));
  };
  return Const().Where(holds, absl::StrCat("be ", value));
}

Pattern OneOf(std::vector<Pattern> alternatives) { return Define({Kind::kOneOf, std::move(alternatives)}); }

Value* Match::operator[](const Pattern& pattern) const {
  const auto found =
      std::ranges::find(bindings_, pattern.definition(), [](const auto& binding) { return binding.first; });
  return found == bindings_.end() ? nullptr : found->second;
}

}  // namespace graphopt
