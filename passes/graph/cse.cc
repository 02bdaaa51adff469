// Common subexpression elimination, which also stores equal constants once.
#include <algorithm>

#include "graphopt/passes/edit.h"
#include "ir/support/hash_map.h"
#include "passes/graph/builtin.h"

namespace graphopt {
namespace {

constexpr std::string_view kCseName = "cse";

// Addresses only bring twins together here; which of them stays is decided by their order in the graph.
Values ComparableOperands(const Node& node) {
  Values operands = node.CopyOperands();
  if (node.op().Has(kCommutative) && operands.size() == 2) std::ranges::sort(operands);
  return operands;
}

struct SameComputation {
  size_t operator()(const Node* node) const { return absl::HashOf(node->op().Hash(), ComparableOperands(*node)); }
  bool operator()(const Node* a, const Node* b) const {
    return a->num_results() == b->num_results() && ComparableOperands(*a) == ComparableOperands(*b) &&
           a->op() == b->op();
  }
};

absl::StatusOr<bool> MergeTwins(Graph& graph, PassManager& manager) {
  // A twin has the operands of the node that stays, so merging it erases nothing that is in this set.
  HashSet<const Node*, SameComputation, SameComputation> firsts;
  firsts.reserve(graph.num_nodes());
  bool changed = false;
  for (Node& node : graph.nodes()) {
    if (node.num_bodies() > 0 || !node.IsDeterministic() || !node.is_used()) continue;
    const Node* first = *firsts.insert(&node).first;
    if (first == &node) continue;
    Edit::Replacements replacements;
    for (Value* result : node.results()) {
      Value* twin = replacements.emplace_back(result, first->result(result->index())).second;
      // A constant that import made from an attribute must not cost its twin the name that the file gave it.
      if (twin->name().empty()) graph.SetName(twin, result->name());
    }
    ABSL_ASSIGN_OR_RETURN(const bool merged, Edit(manager, graph, &node, kCseName).Commit(std::move(replacements)));
    changed |= merged;
  }
  return changed;
}

}  // namespace

Pass CsePass() {
  return {std::string(kCseName), "Computes equal nodes once, and stores equal constants once.", MergeTwins};
}

}  // namespace graphopt
