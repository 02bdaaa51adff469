// Moves the work that both branches of an If do out of them. One of the two always runs, so nothing new can fail.
#include <algorithm>

#include "graphopt/ir/ops/control_flow.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/passes/edit.h"
#include "ir/support/hash_map.h"
#include "passes/graph/builtin.h"

namespace graphopt {
namespace {

constexpr std::string_view kHoistName = "hoist-from-branches";

bool MayLeaveBranch(const Node& node) {
  const auto is_output = [](const Value* value) {
    return std::ranges::any_of(value->uses(), [](const Use& use) { return use.user().is_return(); });
  };
  // An output needs a node in its branch. A node that failed inference may be in a branch that never runs.
  return node.num_bodies() == 0 && node.IsDeterministic() && node.is_used() &&
         std::ranges::none_of(node.results(), is_output) &&
         std::ranges::all_of(node.results(), [](const Value* result) { return result->type().is_ranked(); });
}

// Pairs of nodes, one from each branch, that compute the same from what the branches capture.
std::vector<std::pair<Node*, Node*>> FindSharedWork(const Graph& first, const Graph& second,
                                                    absl::Span<Value* const> captures) {
  HashMap<const Value*, Value*> twins;
  for (const Value* input : first.inputs()) twins[input] = second.inputs()[input->index()];
  const auto are_twins = [&](const Value* a, const Value* b) {
    if (!a || !b) return a == b;
    return twins.contains(a) ? twins.at(a) == b : a->constant() && b->constant() && *a->constant() == *b->constant();
  };
  // A node of constants alone has stayed to spare a copy of a weight, and belongs beside its reader.
  const auto is_computed = [&](const Value* one) {
    return twins.contains(one) && (one->producer() || !captures[one->index()]->constant());
  };
  std::vector<std::pair<Node*, Node*>> pairs;
  HashSet<const Node*> taken;
  for (Node& node : first.nodes()) {
    const auto* computed = std::ranges::find_if(node.operands(), is_computed);
    if (computed == node.operands().end() || !MayLeaveBranch(node)) continue;
    for (const Use& use : twins.at(*computed)->uses()) {
      Node& other = use.user();
      if (other.is_return() || other.op() != node.op() || other.num_results() != node.num_results() ||
          !std::ranges::equal(node.operands(), other.operands(), are_twins) || !MayLeaveBranch(other) ||
          !taken.insert(&other).second) {
        continue;
      }
      for (const Value* result : node.results()) twins[result] = other.result(result->index());
      pairs.emplace_back(&node, &other);
      break;
    }
  }
  return pairs;
}

absl::StatusOr<bool> HoistFrom(Node& node, Graph& graph, PassManager& manager) {
  if (node.body(0).inputs().size() != node.captures().size() ||
      node.body(1).inputs().size() != node.captures().size() ||
      FindSharedWork(node.body(0), node.body(1), node.captures()).empty()) {
    return false;
  }
  Edit edit(manager, graph, &node, kHoistName);
  NodeSpec spec{.op = node.op(),
                .operands = node.CopyOperands(),
                .num_results = node.num_results(),
                .captures = {node.captures().begin(), node.captures().end()},
                .origin = node.origin()};
  for (const int branch : {0, 1}) spec.bodies.push_back(node.body(branch).Clone());
  for (const auto& [first, second] : FindSharedWork(*spec.bodies[0], *spec.bodies[1], node.captures())) {
    Values operands = first->CopyOperands();
    for (Value*& operand : operands) {
      if (!operand) continue;
      operand = operand->producer() ? edit.builder().Constant(*operand->constant()) : spec.captures[operand->index()];
    }
    const Values results = edit.builder().Copy(*first, operands);
    spec.captures.insert(spec.captures.end(), results.begin(), results.end());
    for (const auto& [body, twin] : {std::pair(spec.bodies[0].get(), first), std::pair(spec.bodies[1].get(), second)}) {
      for (Value* result : twin->results())
        body->ReplaceAllUses(result, body->AddInput(result->name(), result->type()));
      const Values read = twin->CopyOperands();
      body->Erase(*twin);
      for (const Value* operand : HashSet<const Value*>(read.begin(), read.end())) {
        if (operand && operand->producer() && operand->num_uses() == 0) body->Erase(*operand->producer());
      }
    }
  }
  const Values results = edit.builder().AddNode(std::move(spec));
  Edit::Replacements replacements;
  for (Value* result : node.results()) {
    if (result->num_uses() > 0) replacements.emplace_back(result, results[result->index()]);
  }
  return edit.Commit(std::move(replacements));
}

absl::StatusOr<bool> HoistFromBranches(Graph& graph, PassManager& manager) {
  bool changed = false;
  for (Node& node : graph.nodes()) {
    if (!node.Is<ops::If>() || !node.is_used()) continue;
    ABSL_ASSIGN_OR_RETURN(const bool hoisted, HoistFrom(node, graph, manager));
    changed |= hoisted;
  }
  return changed;
}

}  // namespace

Pass HoistFromBranchesPass() {
  return {std::string(kHoistName), "Computes before an If what both of its branches do.", HoistFromBranches};
}

}  // namespace graphopt
