// Makes one product of those that read one tensor, such as the queries, keys and values of an attention. What follows
// each of them alike is then done once, before a Split.
#include <algorithm>

#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/quantization.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/passes/edit.h"
#include "ir/ops/common/expr.h"
#include "ir/support/hash_map.h"
#include "passes/graph/builtin.h"
#include "passes/rewrite/folding.h"
#include "passes/rules/layers/fusable.h"
#include "passes/rules/layers/heads.h"

namespace graphopt {
namespace {

constexpr std::string_view kMergeProductsName = "merge-products";

// A product with weights that nothing else reads, and the steps after it that treat each column on its own.
struct Branch {
  Node* product;
  // For codes: their sums are cast, and multiplied by the scale of the left factor times that of each column.
  Value* left_scale = nullptr;
  Value* scales = nullptr;
  Value* bias = nullptr;
  Value* end = nullptr;

  int64_t columns() const { return product->operand(1)->constant()->size(1); }
};

const Node* SoleReader(const Value* value) {
  return value->num_uses() == 1 ? &(*value->uses().begin()).user() : nullptr;
}

Value* OtherOperand(const Node& node, const Value* one) { return node.operand(node.operand(0) == one ? 1 : 0); }

bool IsRow(const Value* value, int64_t columns) {
  return value && value->constant() && value->constant()->sizes() == Sizes{columns};
}

bool FollowScales(Branch& branch) {
  const Node* cast = SoleReader(branch.end);
  const Node* scaled = cast && cast->Is<ops::Cast>() ? SoleReader(cast->result()) : nullptr;
  if (!scaled || !scaled->Is<ops::Mul>() || cast->result()->type().dtype != DType::kFloat32) return false;
  const Value* factor = OtherOperand(*scaled, cast->result());
  if (!factor->ProducedBy<ops::Mul>() || factor->num_uses() > 1) return false;
  branch.scales = factor->producer()->operand(factor->producer()->operand(0)->constant() ? 0 : 1);
  branch.left_scale = OtherOperand(*factor->producer(), branch.scales);
  branch.end = scaled->result();
  // So it is there wherever the left factor is.
  const bool comes_with_codes = branch.left_scale->ProducedBy<ops::DynamicQuantizeLinear>() &&
                                branch.left_scale->producer() == branch.product->operand(0)->producer();
  return comes_with_codes && IsRow(branch.scales, branch.columns()) &&
         IsRow(branch.product->operand(3), branch.columns());
}

std::optional<Branch> FollowBranch(Node& product, const Target& target) {
  const Value* weights = product.operand(1);
  if (!weights->constant() || weights->type().rank() != 2 || !GoesAwayWith(*weights, 1) || !product.is_used() ||
      weights->constant()->num_elements() == 0 || !product.result()->type().is_ranked() ||
      IsInFusableAttention(product, target)) {
    return std::nullopt;
  }
  // Runtimes know a quantized product by the ops around it.
  if (product.Is<ops::MatMul>() && product.operand(0)->producer() &&
      product.operand(0)->producer()->op().Has(kQuantizes))
    return std::nullopt;
  Branch branch{.product = &product, .end = product.result()};
  if (product.Is<ops::MatMulInteger>() && !FollowScales(branch)) return std::nullopt;
  const Node* next = SoleReader(branch.end);
  if (next && next->Is<ops::Add>() && IsRow(OtherOperand(*next, branch.end), branch.columns())) {
    branch.bias = OtherOperand(*next, branch.end);
    branch.end = next->result();
  }
  return branch;
}

absl::StatusOr<bool> MergeBranches(const std::vector<Branch>& branches, Graph& graph, PassManager& manager) {
  const Branch& first = branches.front();
  const bool has_heads =
      std::ranges::all_of(branches, [](const Branch& one) { return SizeOfTransposedHeads(*one.end).has_value(); });
  const int64_t num_biases = std::ranges::count_if(branches, &Branch::bias);
  // Else the Split would cost more time than the saved nodes are worth.
  if (branches.size() < 3 && !(has_heads && num_biases > 0)) return false;

  Edit edit(manager, graph, first.product, kMergeProductsName);
  Builder& b = edit.builder();
  // The constants of later branches may stand after the first product.
  const auto joined = [&](const std::function<Tensor(const Branch&)>& part_of) {
    std::vector<Expr> parts;
    parts.reserve(branches.size());
    for (const Branch& branch : branches) parts.emplace_back(b, b.Constant(part_of(branch)));
    return Concatenate(parts, -1);
  };
  Values operands = first.product->CopyOperands();
  for (size_t i = 1; i < operands.size(); i += 2) {
    operands[i] =
        joined([&](const Branch& one) { return *one.product->operand(static_cast<int>(i))->constant(); }).value();
  }
  Expr y(b, b.Add(first.product->op(), operands));
  if (first.scales) {
    const Expr scales = Expr(b, first.left_scale) * joined([](const Branch& one) { return *one.scales->constant(); });
    y = y.CastTo(DType::kFloat32) * scales;
  }
  if (num_biases > 0) {
    // Adding -0 changes nothing.
    const Tensor nothing = Tensor::Scalar(y.dtype(), -0.0);
    y = y + joined([&](const Branch& one) {
          return one.bias ? *one.bias->constant() : Tensor::Splat(nothing, {one.columns()});
        });
  }
  Sizes counts;
  for (const Branch& branch : branches) counts.push_back(branch.columns());
  const Values parts = b.AddNode({ops::Split{-1}, {y.value(), b.Ints(counts)}, static_cast<int>(counts.size())});
  Edit::Replacements replacements;
  for (size_t i = 0; i < branches.size(); ++i) replacements.emplace_back(branches[i].end, parts[i]);
  return edit.Commit(std::move(replacements));
}

absl::StatusOr<bool> MergeProducts(Graph& graph, PassManager& manager) {
  // By the left factor and its zero point, in the order of the graph.
  HashMap<std::pair<const Value*, const Value*>, size_t> numbers;
  std::vector<std::vector<Node*>> groups;
  for (Node& node : graph.nodes()) {
    if (!node.Is<ops::MatMul, ops::MatMulInteger>() || !node.operand(1)->constant() || node.operand(0)->constant())
      continue;
    const auto [entry, is_new] = numbers.try_emplace({node.operand(0), node.operand(2)}, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(&node);
  }
  bool changed = false;
  for (const std::vector<Node*>& group : groups) {
    if (group.size() < 2) continue;
    std::vector<Branch> branches;
    for (Node* product : group) {
      const std::optional<Branch> branch = FollowBranch(*product, manager.options().target);
      if (branch && product->operand(1)->type().dtype == group[0]->operand(1)->type().dtype)
        branches.push_back(*branch);
    }
    if (branches.size() < 2) continue;
    ABSL_ASSIGN_OR_RETURN(const bool merged, MergeBranches(branches, graph, manager));
    changed |= merged;
  }
  return changed;
}

}  // namespace

Pass MergeProductsPass() {
  return {std::string(kMergeProductsName),
          "Makes one product and a Split of the products of one tensor, such as queries, keys and values.",
          MergeProducts};
}

}  // namespace graphopt
