// Gathers the updates of a training step into one node, which a backend runs in one launch.
#include <algorithm>

#include "graphopt/ir/ops/optimizers.h"
#include "graphopt/passes/edit.h"
#include "passes/graph/builtin.h"

namespace graphopt {
namespace {

using ops::UpdatePositions;

constexpr std::string_view kMergeUpdatesName = "merge-updates";

// Such a node can move to the end of the graph, and no other update depends on it.
bool IsFinalUpdate(const Node& node) {
  const std::optional<int> num_states = ops::NumOptimizerStates(node.op());
  if (!num_states || !node.is_used()) return false;
  const auto is_only_output = [](const Value* result) {
    return std::ranges::all_of(result->uses(), [](const Use& use) { return use.user().is_return(); });
  };
  return node.num_results() == UpdatePositions::Of(node.num_operands(), *num_states).next_state(*num_states, 0) &&
         std::ranges::all_of(node.results(), is_only_output);
}

bool AreAlike(const Node& a, const Node& b) {
  return a.op() == b.op() && a.operand(UpdatePositions::kRate) == b.operand(UpdatePositions::kRate) &&
         a.operand(UpdatePositions::kStep) == b.operand(UpdatePositions::kStep);
}

absl::StatusOr<bool> Merge(const std::vector<const Node*>& updates, Graph& graph, PassManager& manager) {
  const Node& first = *updates.front();
  const int num_states = *ops::NumOptimizerStates(first.op());
  Values operands = {first.operand(UpdatePositions::kRate), first.operand(UpdatePositions::kStep)};
  Values old_results;
  // Operands and results both go role by role, and the results lack only the gradients.
  for (int role = 0; role < 2 + num_states; ++role) {
    for (const Node* update : updates) {
      const UpdatePositions at = UpdatePositions::Of(update->num_operands(), num_states);
      for (int i = role * at.num_parameters; i < (role + 1) * at.num_parameters; ++i) {
        operands.push_back(update->operand(at.parameter(i)));
        if (i < update->num_results()) old_results.push_back(update->result(i));
      }
    }
  }
  Edit edit(manager, graph, nullptr, kMergeUpdatesName);
  const Values results =
      edit.builder().AddNode({first.op(), std::move(operands), static_cast<int>(old_results.size())});
  Edit::Replacements replacements;
  for (size_t i = 0; i < results.size(); ++i) {
    if (old_results[i]->num_uses() > 0) replacements.emplace_back(old_results[i], results[i]);
  }
  return edit.Commit(std::move(replacements));
}

absl::StatusOr<bool> MergeUpdates(Graph& graph, PassManager& manager) {
  std::vector<std::vector<const Node*>> groups;
  for (const Node& node : graph.nodes()) {
    if (!IsFinalUpdate(node)) continue;
    auto group = std::ranges::find_if(groups, [&](const auto& updates) { return AreAlike(*updates.front(), node); });
    if (group == groups.end()) group = groups.emplace(group);
    group->push_back(&node);
  }
  bool changed = false;
  for (const auto& updates : groups) {
    if (updates.size() < 2) continue;
    ABSL_ASSIGN_OR_RETURN(const bool merged, Merge(updates, graph, manager));
    changed |= merged;
  }
  return changed;
}

}  // namespace

Pass MergeUpdatesPass() {
  return {std::string(kMergeUpdatesName),
          "Makes one node of an optimizer's updates that share a learning rate and a step.", MergeUpdates};
}

}  // namespace graphopt
