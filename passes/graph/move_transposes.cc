// Many ops work in any order of the axes. This finds each region of such ops, and computes all of it in another order
// if the transposes around it then cost strictly less.
#include <algorithm>

#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/resolved.h"
#include "ir/support/hash_map.h"
#include "passes/algebra/reshaping.h"
#include "passes/graph/builtin.h"
#include "passes/graph/components.h"
#include "passes/rewrite/savings.h"

namespace graphopt {
namespace {

using ops::Transpose;

constexpr std::string_view kMoveTransposesName = "move-transposes";
// How many orders are tried for one region.
constexpr size_t kMaxOrders = 4;

// A runtime takes an op between DequantizeLinear and QuantizeLinear for one quantized op, so nothing may come between.
// These are such nodes and their neighbours. A move changes nothing next to them, so one list serves the whole pass.
class Pinned {
 public:
  explicit Pinned(const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      if (!node.op().Has(kQuantizes)) continue;
      ids_.insert(node.id());
      for (const Value* operand : node.operands()) {
        if (operand && operand->producer()) ids_.insert(operand->producer()->id());
      }
      for (const Value* result : node.results()) {
        for (const Use& use : result->uses()) ids_.insert(use.user().id());
      }
    }
  }

  bool contains(const Node& node) const { return ids_.contains(node.id()); }

 private:
  HashSet<uint64_t> ids_;
};

const Transpose* FreeTranspose(const Node* node, const Pinned& pinned) {
  const bool is_free = node && node->Is<Transpose>() && node->result()->type().is_ranked() && !pinned.contains(*node);
  return is_free ? node->As<Transpose>() : nullptr;
}

// The operands that are laid out like the result, as opposed to axes, sizes and the like.
absl::Span<Value* const> DataOperands(const Node& node) {
  return node.op().Has(kElementwise | kMovesAllOperands) ? node.operands() : node.operands().first(1);
}

int RankOf(const Node& node) { return (node.op().Has(kElementwise) ? node.result() : node.operand(0))->type().rank(); }

std::optional<Sizes> SlicedAxes(const Node& slice) {
  if (slice.operand(3)) return KnownAxes(slice.operand(3), RankOf(slice));
  const Type& starts = slice.operand(1)->type();
  return starts.is_static() ? std::optional(AllAxes(Product(starts.dims()).value())) : std::nullopt;
}

bool WorksInAnyOrder(const Node& node) {
  const auto is_ranked = [](const Value* value) { return !value || value->type().is_ranked(); };
  if (node.num_operands() == 0 || !node.operand(0) || !node.is_used() ||
      !std::ranges::all_of(node.operands(), is_ranked) || !std::ranges::all_of(node.results(), is_ranked) ||
      RankOf(node) < 2) {
    return false;
  }
  if (node.Is<ops::Pad>()) return ops::ResolvePad(node).has_value();
  if (node.Is<ops::Slice>()) return SlicedAxes(node).has_value();
  if (const std::optional<ops::Reduction> reduction = ops::ResolveReduction(node)) {
    // This is how a normalization is spelled, and runtimes only know it, and are only fast at it, on the last axis.
    return !reduction->keepdims || reduction->axes != Sizes{RankOf(node) - 1};
  }
  return node.op().Has(kElementwise) ||
         node.Is<ops::Concat, ops::Split, ops::Softmax, ops::LogSoftmax, ops::ArgMax, ops::ArgMin>();
}

template <typename... T>
Operator WithAxisMoved(const Node& node, const Sizes& order) {
  Operator moved = node.op();
  const auto move = [&](const auto* op) {
    if (!op) return;
    auto copy = *op;
    copy.axis = order[op->axis];
    moved = copy;
  };
  (move(node.As<T>()), ...);
  return moved;
}

// The axes that the node's results lack.
Sizes DroppedAxes(const Node& node) {
  if (node.result()->type().rank() == RankOf(node)) return {};
  if (const auto* op = node.As<ops::ArgMax>()) return {op->axis};
  if (const auto* op = node.As<ops::ArgMin>()) return {op->axis};
  return ops::ResolveReduction(node)->axes;
}

// Builds a region again, such that transposing any new value by `order` gives the old one.
class Reordering {
 public:
  Reordering(const Component& region, Sizes order, const Pinned& pinned, Graph& graph, Builder& builder)
      : members_(region.begin(), region.end()),
        order_(std::move(order)),
        pinned_(&pinned),
        graph_(&graph),
        b_(&builder) {
    for (Node* node : region) {
      const size_t first_new = b_->added().size();
      Reorder(*node);
      // The region has no one place in the graph: what enters it late may depend on what has left it early.
      for (size_t i = first_new; i < b_->added().size(); ++i) graph_->MoveBefore(*b_->added()[i], node);
    }
  }

  const Edit::Replacements& replacements() const { return replacements_; }

 private:
  Value* Transposed(Value* value, const Sizes& permutation) {
    return std::ranges::is_sorted(permutation) ? value : b_->Add(Transpose{permutation}, value);
  }

  Value* Enter(Value* value) {
    const Dims& dims = value->type().dims();
    if (Product(dims) == 1) return value;
    const Transpose* transpose = FreeTranspose(value->producer(), *pinned_);
    if (transpose && dims.size() == order_.size()) {
      Value* source = value->producer()->operand(0);
      if (!members_.contains(source->producer())) return Transposed(source, Permute(transpose->perm, Inverse(order_)));
    }
    Dims aligned(order_.size() - dims.size(), 1);
    aligned.insert(aligned.end(), dims.begin(), dims.end());
    return Transposed(BuildReshape(*b_, value, aligned), Inverse(order_));
  }

  void Leave(Value* old_value, Value* new_value, const Sizes& order) {
    bool is_needed = false;
    for (const Use& use : old_value->uses()) {
      const Node& user = use.user();
      if (const Transpose* transpose = FreeTranspose(&user, *pinned_); transpose && user.is_used()) {
        replacements_.emplace_back(user.result(), Transposed(new_value, Permute(order, transpose->perm)));
      } else {
        is_needed |= !members_.contains(&user) || order.size() != order_.size();
      }
    }
    if (is_needed) replacements_.emplace_back(old_value, Transposed(new_value, order));
  }

  void RenumberAxes(const Node& node, Values& operands) {
    if (node.Is<ops::Pad>()) {
      const ops::PadAmounts amounts = *ops::ResolvePad(node);
      Sizes pads = Permute(amounts.begin, Inverse(order_));
      std::ranges::copy(Permute(amounts.end, Inverse(order_)), std::back_inserter(pads));
      operands = {operands[0], b_->Ints(pads), node.operand(2)};
    } else if (node.Is<ops::Slice>()) {
      const Sizes axes = Permute(order_, *SlicedAxes(node));
      operands.resize(5);
      operands[3] = b_->Constant(Tensor::FromInts(operands[1]->type().dtype, {std::ssize(axes)}, axes));
    } else if (const std::optional<ops::Reduction> reduction = ops::ResolveReduction(node)) {
      operands = {operands[0], b_->Ints(Permute(order_, reduction->axes))};
    }
  }

  void Reorder(const Node& node) {
    Values operands = node.CopyOperands();
    for (size_t i = 0; i < DataOperands(node).size(); ++i) {
      if (!operands[i]) continue;
      if (!reordered_.contains(operands[i])) reordered_[node.operand(i)] = Enter(operands[i]);
      operands[i] = reordered_.at(operands[i]);
    }
    RenumberAxes(node, operands);
    const Operator op =
        WithAxisMoved<ops::Concat, ops::Split, ops::Softmax, ops::LogSoftmax, ops::ArgMax, ops::ArgMin>(node, order_);
    const Values results = b_->AddNode({op, operands, node.num_results()});

    const Sizes dropped = Permute(order_, DroppedAxes(node));
    Sizes order = order_;
    std::erase_if(order, [&](int64_t axis) { return Contains(dropped, axis); });
    for (int64_t& axis : order) axis -= std::ranges::count_if(dropped, [&](int64_t other) { return other < axis; });
    for (Value* result : node.results()) {
      if (dropped.empty()) reordered_[result] = results[result->index()];
      Leave(result, results[result->index()], order);
    }
  }

  HashSet<const Node*> members_;
  Sizes order_;
  const Pinned* pinned_;
  Graph* graph_;
  Builder* b_;
  HashMap<const Value*, Value*> reordered_;
  Edit::Replacements replacements_;
};

// Only an order that cancels one of the transposes around the region can be better.
std::vector<Sizes> OrdersToTry(const Component& region, const Pinned& pinned) {
  std::vector<Sizes> orders;
  const auto consider = [&](const Sizes& order) {
    if (std::ssize(order) == RankOf(*region.front()) && orders.size() < kMaxOrders &&
        std::ranges::count(orders, order) == 0) {
      orders.push_back(order);
    }
  };
  for (const Node* node : region) {
    for (const Value* operand : DataOperands(*node)) {
      if (const Transpose* transpose = operand ? FreeTranspose(operand->producer(), pinned) : nullptr)
        consider(transpose->perm);
    }
    for (const Value* result : node->results()) {
      for (const Use& use : result->uses()) {
        if (const Transpose* transpose = FreeTranspose(&use.user(), pinned)) consider(Inverse(transpose->perm));
      }
    }
  }
  return orders;
}

bool Pays(const Savings& savings) {
  return savings.nodes >= 0 && savings.transposed_elements >= 0 && savings.nodes + savings.transposed_elements > 0;
}

absl::StatusOr<bool> MoveTransposes(Graph& graph, PassManager& manager) {
  const Pinned pinned(graph);
  std::vector<Node*> nodes;
  for (Node& node : graph.nodes()) {
    if (WorksInAnyOrder(node) && !pinned.contains(node)) nodes.push_back(&node);
  }
  const HashSet<const Node*> movable(nodes.begin(), nodes.end());
  const auto links = [&](const Node& node, const Value& value) {
    return value.type().rank() == RankOf(node) && (movable.contains(value.producer()) || value.ProducedBy<Transpose>());
  };
  bool changed = false;
  for (const Component& region : ConnectedComponents(nodes, links)) {
    for (Sizes& order : OrdersToTry(region, pinned)) {
      Edit edit(manager, graph, nullptr, kMoveTransposesName);
      const Edit::Replacements replacements =
          Reordering(region, std::move(order), pinned, graph, edit.builder()).replacements();
      if (!edit.builder().status().ok() || !Pays(SavingsOf(edit.builder(), replacements))) continue;
      ABSL_ASSIGN_OR_RETURN(const bool moved, edit.Commit(replacements));
      changed |= moved;
      if (moved) break;
    }
  }
  return changed;
}

}  // namespace

Pass MoveTransposesPass() {
  return {std::string(kMoveTransposesName), "Moves transposes through other ops to where they cancel or are smaller.",
          MoveTransposes};
}

}  // namespace graphopt
