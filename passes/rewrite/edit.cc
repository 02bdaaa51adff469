#include "graphopt/passes/edit.h"

#include <algorithm>
#include <ranges>

#include "graphopt/ir/ops/core.h"
#include "ir/onnx/export/identity.h"
#include "ir/support/hash_map.h"
#include "ir/types/finite.h"
#include "passes/rewrite/folding.h"
#include "passes/rewrite/savings.h"

namespace graphopt {
namespace {

bool Overflows(const Node& node, const std::vector<Tensor>& results) {
  if (node.op().Has(kReshapes | kMovesFirstOperand | kMovesAllOperands)) return false;
  return !std::ranges::all_of(results, IsAllFinite) && std::ranges::all_of(node.operands(), [](const Value* value) {
    return !value || IsAllFinite(*value->constant());
  });
}

// A folded weight goes on under the name of the operand that it is made from.
std::string InheritedName(const Node& node, const Tensor& result) {
  for (const Value* operand : node.operands()) {
    if (operand && operand->constant()->num_elements() == result.num_elements()) return operand->name();
  }
  return "";
}

int64_t ConstantBytes(const std::vector<Node*>& nodes) {
  int64_t bytes = 0;
  const auto count = [&](const Node& node) {
    if (const auto* constant = node.As<ops::Constant>()) bytes += constant->value.num_bytes();
  };
  for (const Node* node : nodes) {
    count(*node);
    for (int i = 0; i < node->num_bodies(); ++i) Walk(node->body(i), count);
  }
  return bytes;
}

// The constants of enclosing graphs that only the dying nodes read.
int64_t CapturedBytesFreed(const std::vector<Node*>& dying) {
  HashMap<const Value*, int> reads;
  for (const Node* node : dying) {
    for (const Value* operand : node->operands()) {
      if (operand && operand->captured() && operand->constant()) ++reads[operand];
    }
  }
  int64_t bytes = 0;
  for (const auto& [constant, count] : reads) bytes += GoesAwayWith(*constant, count) ? BytesOf(constant->type()) : 0;
  return bytes;
}

// Inference cannot check a node against a rank or a size that depends on the data, so that node may be invalid itself.
bool IsUnchecked(const std::pair<Value*, Value*>& replacement) {
  const Node* node = replacement.first->producer();
  return node && std::ranges::any_of(node->operands(), [](const Value* operand) {
           if (!operand || !operand->type().is_tensor()) return false;
           return !operand->type().is_ranked() || !std::ranges::all_of(operand->type().dims(), &Dim::is_named);
         });
}

// Whether an output would be left for export to name with an Identity, which `opset` does not have for its type.
bool LacksIdentity(const Edit::Replacements& replacements, int opset) {
  const auto is_output = [](const Value* value) {
    return std::ranges::any_of(value->uses(), [](const Use& use) { return use.user().is_return(); });
  };
  HashSet<const Value*> new_outputs;
  return std::ranges::any_of(replacements, [&](const std::pair<Value*, Value*>& replacement) {
    const auto [old_value, new_value] = replacement;
    if (!is_output(old_value)) return false;
    const bool has_name = !new_outputs.insert(new_value).second || is_output(new_value) || !new_value->producer();
    return has_name && !old_value->ProducedBy<ops::Identity>() && !HasIdentity(old_value->type(), opset);
  });
}

// Whether something that the graph computes would be stored instead, whichever rule arrives at that.
bool FoldsConstants(const Edit::Replacements& replacements, const std::vector<Node*>& added,
                    const std::vector<Node*>& dying) {
  const auto adds_constant = std::ranges::any_of(added, [](const Node* node) { return node->Is<ops::Constant>(); });
  const auto becomes_constant = [](const auto& pair) { return !pair.first->constant() && pair.second->constant(); };
  const auto is_foldable = [](const Node* node) { return IsFoldable(*node); };
  return adds_constant &&
         (std::ranges::any_of(replacements, becomes_constant) || std::ranges::any_of(dying, is_foldable));
}

// The size of the largest weight that a dying node reads, but that stays. Vectors, masks and addends do not count.
int64_t LargestSharedWeight(const std::vector<Node*>& dying) {
  constexpr int64_t kLeastBytes = 1024;
  HashMap<const Value*, int> reads;
  for (const Node* node : dying) {
    if (node->op().Has(kElementwise)) continue;
    for (const Value* operand : node->operands()) {
      if (operand && operand->constant() && operand->constant()->num_bytes() >= kLeastBytes) ++reads[operand];
    }
  }
  int64_t largest = 0;
  for (const auto& [weight, count] : reads) {
    const Tensor& tensor = *weight->constant();
    if (std::ranges::count(tensor.sizes(), tensor.num_elements()) == 0 && !GoesAwayWith(*weight, count))
      largest = std::max(largest, tensor.num_bytes());
  }
  return largest;
}

// Why the target refuses a new node, and which opset would help.
std::string WhyRefused(const Node& node, const Target& target, int opset, const absl::Status& status) {
  for (int later = opset + 1; later <= kLatestOpset; ++later) {
    if (!target.Accepts(node, later).ok()) continue;
    return absl::StrCat("the model's opset cannot express the new ", node.op().name(), ": ", status.message(),
                        "; --target-opset ", later, " would");
  }
  return absl::StrCat(target.name, " does not take the new ", node.op().name(), ": ", status.message());
}

}  // namespace

Edit::Edit(PassManager& manager, Graph& graph, Node* before, std::string_view rule)
    : manager_(&manager), graph_(&graph), rule_(rule), builder_(graph, before) {}

absl::StatusOr<bool> Edit::Commit(Replacements replacements) {
  if (!manager_->Allows(rule_)) {
    refusal_ = "it is skipped";
    return false;
  }
  if (!builder_.status().ok() && std::ranges::any_of(replacements, IsUnchecked)) {
    refusal_ = builder_.status().message();
    return false;
  }
  if (const absl::Status status = CheckTypes(replacements); !status.ok()) {
    return absl::InternalError(
        absl::StrCat("rule ", rule_, " is wrong: ", status.message(), "; leave it out with --skip ", rule_));
  }
  if (manager_->options_.target.is_file && LacksIdentity(replacements, manager_->model().opset)) {
    refusal_ = "the model's opset has no Identity to give that output its name";
  }
  if (!refusal_.empty()) return false;
  added_ = std::exchange(builder_, Builder(*graph_)).added();
  Fold(replacements);
  DropUnused(replacements);
  const std::vector<Node*> dying = FindDying(replacements);
  if (!manager_->Allows("fold-constants") && FoldsConstants(replacements, added_, dying)) {
    refusal_ = "it would fold constants, and fold-constants is skipped";
  }
  if (refusal_.empty()) CheckCosts(dying);
  if (!refusal_.empty()) {
    for (; !added_.empty(); added_.pop_back()) graph_->Erase(*added_.back());
    return false;
  }
  Apply(replacements, dying);
  return true;
}

absl::Status Edit::CheckTypes(const Replacements& replacements) {
  ABSL_RETURN_IF_ERROR(builder_.status());
  for (const auto& [old_value, new_value] : replacements) {
    const auto subject = [value = old_value] {
      return value->producer() ? value->producer()->Describe() : Quoted(value->name());
    };
    if (!new_value || new_value == old_value || &new_value->graph() != graph_) {
      return Invalid("it gives no new value of the same graph for ", subject());
    }
    const Type& before = old_value->type();
    const Type& after = new_value->type();
    if (Contradict(before, after)) {
      return Invalid("it replaces ", subject(), " of type ", before.ToString(), " with ", after.ToString());
    }
    // An anonymous size belongs to the node that gives it, so the replacement cannot be expected to have the same one.
    for (int axis = 0; before.is_ranked() && after.is_ranked() && axis < before.rank(); ++axis) {
      const Dim& dim = before.dim(axis);
      if (dim.is_named() && after.dim(axis).is_named() && dim.Equals(after.dim(axis)) != Answer::kYes) {
        refusal_ = absl::StrCat(after.ToString(), " is not known to be ", before.ToString());
      }
    }
  }
  return absl::OkStatus();
}

void Edit::Fold(Replacements& replacements) {
  for (Node* node : std::exchange(added_, {})) {
    absl::StatusOr<std::vector<Tensor>> results = Unsupported("");
    // What was copied from the file is left to the rule that folds constants, which weighs each node on its own.
    if (refusal_.empty() && node->origin().sources.empty() && IsFoldable(*node)) results = graphopt::Fold(*node);
    if (results.ok() && Overflows(*node, *results)) refusal_ = "a folded constant would not be finite";
    if (!results.ok() || !refusal_.empty()) {
      added_.push_back(node);
      continue;
    }
    for (Value* result : node->results()) {
      const Tensor& tensor = (*results)[result->index()];
      Value* folded = added_.emplace_back(*graph_->Insert({ops::Constant{tensor}}, node))->result();
      graph_->SetName(folded, InheritedName(*node, tensor));
      graph_->ReplaceAllUses(result, folded);
      for (auto& [old_value, new_value] : replacements) {
        if (new_value == result) new_value = folded;
      }
    }
    graph_->Erase(*node);
  }
}

void Edit::DropUnused(const Replacements& replacements) {
  HashSet<const Node*> needed;
  for (const auto& [old_value, new_value] : replacements) needed.insert(new_value->producer());
  for (Node*& node : std::views::reverse(added_)) {
    if (!node->is_used() && !needed.contains(node)) graph_->Erase(*std::exchange(node, nullptr));
  }
  std::erase(added_, nullptr);
}

void Edit::CheckCosts(const std::vector<Node*>& dying) {
  if (manager_->in_required_pass_) return;
  for (Node* node : added_) {
    // Folding may have made more of its operands known.
    if (!node->Is<ops::Constant>()) graph_->Reinfer(*node).IgnoreError();
    if (const absl::Status status = manager_->options_.target.Accepts(*node, manager_->model().opset); !status.ok()) {
      const auto is_curious = [&](const PassObserver* observer) { return observer->WantsMisses(rule_); };
      const Target& target = manager_->options_.target;
      is_refused_by_target_ = true;
      refusal_ =
          std::ranges::any_of(manager_->options_.observers, is_curious)
              ? WhyRefused(*node, target, manager_->model().opset, status)
              : absl::StrCat("the model's opset cannot express the new ", node->op().name(), ": ", status.message());
      return;
    }
  }
  const int64_t growth = ConstantBytes(added_) - ConstantBytes(dying) - CapturedBytesFreed(dying);
  const bool spares_weights =
      growth > kFreeGrowth && manager_->options_.target.is_file && !manager_->options_.max_growth;
  if (const int64_t shared = spares_weights ? LargestSharedWeight(dying) : 0; shared > 0 && 2 * growth > shared) {
    refusal_ = "it would copy a shared weight";
  } else if (growth > std::max(manager_->growth_left_, kFreeGrowth)) {
    refusal_ = absl::StrCat("the constants would grow by ", growth, " bytes");
  } else if (growth > kFreeGrowth || growth < 0) {
    manager_->growth_left_ -= growth;
  }
}

void Edit::Apply(const Replacements& replacements, const std::vector<Node*>& dying) {
  Origin merged;
  for (const Node* node : dying) {
    if (!node->Is<ops::Constant>()) merged.Absorb(node->origin());
  }
  for (Node* node : added_) {
    Origin& origin = graph_->mutable_origin(*node);
    if (origin.sources.empty()) origin.sources = merged.sources;
    origin.rule = rule_;
  }
  for (const auto& [old_value, new_value] : replacements) {
    if (!new_value->producer() || !old_value->producer() || new_value->producer()->origin().rule != rule_) continue;
    if (new_value->name().empty()) graph_->SetName(new_value, old_value->name());
    Origin& origin = graph_->mutable_origin(*new_value->producer());
    if (origin.name.empty()) origin.name = old_value->producer()->origin().name;
  }
  if (!manager_->in_required_pass_) {
    const RewriteEvent event{++manager_->num_rewrites_, rule_, *graph_, replacements, dying, added_};
    for (PassObserver* observer : manager_->options_.observers) observer->OnRewrite(event);
  }

  const HashSet<const Node*> is_dying(dying.begin(), dying.end());
  const auto touch = [&](Value* value) {
    if (value && !is_dying.contains(value->producer())) touched_.push_back(value);
  };
  for (const auto& [old_value, new_value] : replacements) {
    graph_->ReplaceAllUses(old_value, new_value);
    touch(new_value);
  }
  for (const Node* node : dying) std::ranges::for_each(node->operands_and_captures(), touch);
  std::erase_if(added_, [&](const Node* node) { return is_dying.contains(node); });
  for (Node* node : dying) {
    erased_.push_back(node->id());
    graph_->Erase(*node);
  }
}

}  // namespace graphopt
