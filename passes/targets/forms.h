// Other ways to compute a node, for a target that does not accept it.
#pragma once

#include <functional>
#include <vector>

#include "graphopt/ir/target.h"
#include "ir/ops/common/expr.h"

namespace graphopt::targets {

// A node to rebuild. Its operands are of known rank, unless it has bodies.
struct Site {
  Expr operator[](int index) const { return {*b, node->operand(index)}; }
  const Type& result_type() const { return node->result()->type(); }

  const Node* node;
  Builder* b;
  const Target* target;
  int opset;
};

// What a form builds need not be accepted either; it is then rebuilt in turn.
struct Form {
  // The names of the ops that it is for. Empty for all.
  std::vector<std::string_view> ops;
  // Empty where it does not apply.
  std::function<Values(const Site&)> build;
};

using Forms = std::vector<Form>;

// A form of one result, which is absent where it does not apply.
inline Form FormOf(std::vector<std::string_view> ops, Expr (*build)(const Site&)) {
  return {std::move(ops), [build](const Site& site) {
            const Expr result = build(site);
            return result ? Values{result.value()} : Values{};
          }};
}

Forms ArithmeticForms();
Forms BlockForms();
Forms Int32Forms();
Forms LayerForms();
Forms LoopForms();
Forms OnnxRuntimeForms();
Forms RankForms();

// Whether one of OnnxRuntimeForms applies.
bool HasOnnxRuntimeForm(const Node& node);

}  // namespace graphopt::targets
