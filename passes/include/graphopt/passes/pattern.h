// Patterns describe a tree of nodes, from its root toward the operands. Each pattern is also the name of what it
// matched, and one that appears twice must match the same value both times.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "graphopt/ir/graph.h"
#include "graphopt/ir/op_registry.h"
#include "graphopt/ir/target.h"

namespace graphopt {

class Pattern {
 public:
  // Matches any result of a node with one of `ops`. The node's operands past the listed ones are not looked at, except
  // that a commutative op must have no others; its first two match in either order.
  static Pattern OfOps(std::vector<OpId> ops, std::vector<Pattern> operands);

  // The same, if `holds` for the value. `requirement` ends the sentence "It must ...".
  Pattern Where(std::function<bool(const Value&)> holds, std::string requirement) const;
  // The same, if nothing else reads the value, so that its node goes away with the rewrite.
  Pattern UsedOnce() const;
  // The same, if the value is a tensor of known rank.
  Pattern Ranked() const;
  // The same, or an absent operand.
  Pattern OrAbsent() const;

  struct Definition;
  explicit Pattern(std::shared_ptr<const Definition> definition) : definition_(std::move(definition)) {}
  const Definition* definition() const { return definition_.get(); }

 private:
  std::shared_ptr<const Definition> definition_;
};

Pattern Any();
Pattern Const();
// A constant of any shape whose elements all are `value`, or within `tolerance` times it.
Pattern Number(double value, double tolerance = 0);
// The first alternative that leads to a rewrite.
Pattern OneOf(std::vector<Pattern> alternatives);

// The first result of a node with one of the ops `T`.
template <OpStruct... T, std::same_as<Pattern>... Operands>
Pattern Op(Operands... operands) {
  return Pattern::OfOps(Ops<T...>(), {std::move(operands)...})
      .Where([](const Value& value) { return value.index() == 0; }, "be the first result");
}

// The same for the op of this name, be it one of `ops` or unknown.
Pattern Op(std::string_view domain, std::string_view name, std::vector<Pattern> operands,
           const OpRegistry& ops = OpRegistry::Builtin());

// `inner`, with or without a T around it.
template <OpStruct... T, std::same_as<Pattern>... Operands>
Pattern Maybe(const Pattern& inner, Operands... others) {
  return OneOf({Op<T...>(inner, std::move(others)...), inner});
}

// What the patterns of a rule matched.
class Match {
 public:
  const Node& root() const { return *root_; }
  const Target& target() const { return *target_; }
  // Null for an absent operand, and for a pattern in an alternative that was not taken.
  Value* operator[](const Pattern& pattern) const;
  const Node& node(const Pattern& pattern) const { return *(*this)[pattern]->producer(); }
  const Type& type(const Pattern& pattern) const { return (*this)[pattern]->type(); }
  const Tensor& constant(const Pattern& pattern) const { return *(*this)[pattern]->constant(); }
  template <OpStruct T>
  const T& attrs(const Pattern& pattern) const {
    return *node(pattern).As<T>();
  }

 private:
  friend class Matcher;

  Match(const Node& root, const Target& target) : root_(&root), target_(&target) {}

  const Node* root_;
  const Target* target_;
  std::vector<std::pair<const Pattern::Definition*, Value*>> bindings_;
};

}  // namespace graphopt
