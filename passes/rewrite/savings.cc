#include "passes/rewrite/savings.h"

#include <algorithm>

#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/shape.h"
#include "ir/support/hash_map.h"

namespace graphopt {
namespace {

// Any size above 1 would do, as long as it is always the same.
constexpr double kTypicalSize = 64;

void Count(const Node& node, int sign, Savings& savings) {
  if (node.Is<ops::Constant>()) return;
  savings.nodes += sign;
  if (!node.Is<ops::Transpose>()) return;
  savings.transposes += sign;
  double elements = sign;
  for (const Dim& dim : node.result()->type().shape.value_or(Dims{})) {
    elements *= dim.is_static() ? static_cast<double>(dim.value()) : kTypicalSize;
  }
  savings.transposed_elements += elements;
}

}  // namespace

std::vector<Node*> FindDying(const Edit::Replacements& replacements) {
  HashMap<const Value*, int> change;
  for (const auto& [old_value, new_value] : replacements) {
    change[old_value] -= old_value->num_uses();
    change[new_value] += old_value->num_uses();
  }
  std::vector<Node*> dying;
  // How many of a node's first results have lost all uses. From here on no value gains one.
  HashMap<const Node*, int> unused_results;
  const auto is_used = [&](const Value* value) { return value->num_uses() + change[value] > 0; };
  const auto consider = [&](const Value* value) {
    Node* node = value->producer();
    if (!node || is_used(value)) return;
    int& unused = unused_results[node];
    if (unused == node->num_results()) return;
    for (; unused < node->num_results(); ++unused) {
      if (is_used(node->result(unused))) return;
    }
    dying.push_back(node);
  };
  for (const auto& [old_value, new_value] : replacements) consider(old_value);
  // The list grows as it is read.
  for (size_t next = 0; next < dying.size();) {
    for (const Value* operand : dying[next++]->operands_and_captures()) {
      if (!operand) continue;
      --change[operand];
      consider(operand);
    }
  }
  return dying;
}

Savings SavingsOf(const Builder& builder, const Edit::Replacements& replacements) {
  Savings savings;
  for (const Node* node : FindDying(replacements)) Count(*node, 1, savings);
  HashSet<const Node*> folding;
  for (const Node* node : builder.added()) {
    const auto is_constant = [&](const Value* value) {
      return !value || value->constant() || folding.contains(value->producer());
    };
    if (std::ranges::all_of(node->operands(), is_constant)) {
      folding.insert(node);
    } else {
      Count(*node, -1, savings);
    }
  }
  return savings;
}

}  // namespace graphopt
