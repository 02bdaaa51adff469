// Applies rules until none matches, in an order that depends on the graph alone.
#include <algorithm>
#include <deque>
#include <ranges>

#include "absl/strings/str_join.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/passes/edit.h"
#include "ir/graph/inference.h"
#include "ir/support/hash_map.h"
#include "ir/support/interruption.h"
#include "passes/rewrite/matcher.h"

namespace graphopt {
namespace {

// Rules that lower a measure need a few rewrites for each node. Rules that undo each other run into this.
constexpr int64_t kFuelPerNode = 32;
constexpr int64_t kBaseFuel = 1000;
// A change in a value's uses matters to the rules at its users only while those are few.
constexpr int kFewUses = 4;

bool IsValid(const Node& node) {
  InferContext context = ContextOf(node);
  return InferTypes(node.op(), context).ok();
}

class RuleIndex {
 public:
  explicit RuleIndex(Rules rules) : rules_(std::move(rules)) {
    for (const Rule& rule : rules_) {
      const std::vector<OpId> ops = RootOps(rule.pattern);
      for (const OpId& op : ops) by_op_.try_emplace(op, for_any_op_).first->second.push_back(&rule);
      if (!ops.empty()) continue;
      for_any_op_.push_back(&rule);
      for (auto& [op, list] : by_op_) list.push_back(&rule);
    }
  }

  const std::vector<const Rule*>& For(const Node& node) const {
    const auto found = by_op_.find(node.op().id());
    return found == by_op_.end() ? for_any_op_ : found->second;
  }

 private:
  Rules rules_;
  HashMap<OpId, std::vector<const Rule*>> by_op_;
  std::vector<const Rule*> for_any_op_;
};

class Worklist {
 public:
  void PushBack(Node& node) {
    if (Admit(node)) queue_.emplace_back(&node, node.id());
  }
  void PushFront(Node& node) {
    if (Admit(node)) queue_.emplace_front(&node, node.id());
  }
  void Forget(uint64_t id) { pending_.erase(id); }

  // Null when there is none left.
  Node* Pop() {
    while (!queue_.empty()) {
      const auto [node, id] = queue_.front();
      queue_.pop_front();
      if (pending_.erase(id) > 0) return node;
    }
    return nullptr;
  }

 private:
  bool Admit(const Node& node) {
    return !node.is_return() && !node.Is<ops::Constant>() && pending_.insert(node.id()).second;
  }

  // With its id, since the node may be gone by the time that its turn comes.
  std::deque<std::pair<Node*, uint64_t>> queue_;
  HashSet<uint64_t> pending_;
};

}  // namespace

class RewriteDriver {
 public:
  RewriteDriver(const RuleIndex& rules, Graph& graph, PassManager& manager)
      : rules_(&rules), graph_(&graph), manager_(&manager) {
    Walk(graph, [&](const Node& node) { fuel_ += kFuelPerNode * std::max(1, node.num_operands()); });
  }

  absl::StatusOr<bool> Run() {
    for (Node& node : graph_->nodes()) worklist_.PushBack(node);
    while (Node* node = worklist_.Pop()) {
      ABSL_RETURN_IF_ERROR(Interruption::Check());
      ABSL_ASSIGN_OR_RETURN(const bool retyped, graph_->Reinfer(*node));
      if (retyped) PushUsers(node->results());
      // In a body, a node that fails inference is left alone: rules may count on their operands being valid.
      if (!node->is_used() || (graph_->is_body() && !IsValid(*node))) continue;
      for (const Rule* rule : rules_->For(*node)) {
        ABSL_ASSIGN_OR_RETURN(const bool applied, Try(*rule, *node));
        if (applied) break;
      }
      if (fuel_ < 0) {
        return absl::InternalError(absl::StrCat("the rules keep undoing each other; the last were ",
                                                absl::StrJoin(recent_, ", "), "; leave one out with --skip"));
      }
    }
    return !recent_.empty();
  }

 private:
  void PushUsers(const Values& values) {
    for (const Value* value : values) {
      for (const Use& use : value->uses()) worklist_.PushBack(use.user());
    }
  }

  absl::StatusOr<bool> Try(const Rule& rule, Node& node) {
    if (!manager_->Allows(rule.name)) return false;
    std::vector<PassObserver*> curious;
    for (PassObserver* observer : manager_->options().observers) {
      if (observer->WantsMisses(rule.name)) curious.push_back(observer);
    }
    Matcher matcher(node, manager_->options().target, !curious.empty());
    absl::StatusOr<bool> applied = false;
    std::string refusal;
    matcher.Search(rule.pattern, [&](const Match& match) {
      applied = Apply(rule, node, match, refusal);
      return !applied.ok() || *applied;
    });
    if (applied.ok() && !*applied) {
      for (PassObserver* observer : curious)
        observer->OnMiss(rule.name, node, refusal.empty() ? matcher.miss() : refusal);
    }
    return applied;
  }

  // Keeps the first reason to refuse in `refusal`, or that of the target, which is all that stops a match.
  absl::StatusOr<bool> Apply(const Rule& rule, Node& node, const Match& match, std::string& refusal) {
    Edit edit(*manager_, *graph_, &node, rule.name);
    Rewrite rewrite = rule.rewrite(match, edit.builder());
    if (!rewrite.refusal.empty()) {
      if (refusal.empty()) refusal = std::move(rewrite.refusal);
      return false;
    }
    rewrite.values.resize(node.num_results());
    Edit::Replacements replacements;
    for (Value* result : node.results()) {
      if (result->num_uses() > 0) replacements.emplace_back(result, rewrite.values[result->index()]);
    }
    std::vector<Node*> users;
    for (const auto& [old_value, new_value] : replacements) {
      for (const Use& use : old_value->uses()) users.push_back(&use.user());
    }
    ABSL_ASSIGN_OR_RETURN(const bool applied, edit.Commit(std::move(replacements)));
    if (!applied) {
      if (refusal.empty() || edit.is_refused_by_target_) refusal = edit.refusal();
      return false;
    }
    for (Node* user : users) worklist_.PushBack(*user);
    Follow(edit);
    --fuel_;
    if (recent_.size() == 4) recent_.pop_front();
    recent_.emplace_back(rule.name);
    return true;
  }

  void Follow(const Edit& edit) {
    for (const uint64_t id : edit.erased()) worklist_.Forget(id);
    for (Node* node : std::views::reverse(edit.added())) worklist_.PushFront(*node);
    for (Value* value : edit.touched_) {
      if (value->num_uses() <= kFewUses) PushUsers({value});
    }
  }

  const RuleIndex* rules_;
  Graph* graph_;
  PassManager* manager_;
  Worklist worklist_;
  int64_t fuel_ = kBaseFuel;
  std::deque<std::string_view> recent_;
};

Pass RewritePass(std::string name, std::string description, Rules rules) {
  const auto run = [index = std::make_shared<const RuleIndex>(rules)](Graph& graph, PassManager& manager) {
    return RewriteDriver(*index, graph, manager).Run();
  };
  return {std::move(name), std::move(description), run, std::move(rules)};
}

}  // namespace graphopt
