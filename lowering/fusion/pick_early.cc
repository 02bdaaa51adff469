// A classifier on top of a transformer reads one token of the last layer. The work that each token has to itself is
// then needed for that one alone.
#include <algorithm>
#include <ranges>

#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/lowering/backend_passes.h"
#include "graphopt/passes/rule.h"
#include "ir/support/hash_map.h"

namespace graphopt {
namespace {

// Operands broadcast, so the picked axis is known by its distance from the end, which is 1 for the last.
bool Reaches(const Value* value, int64_t from_end) { return value && value->type().rank() >= from_end; }

// The operands that have an entry along that axis for each of the result's, or one for all.
absl::Span<Value* const> AlignedOperands(const Node& node) {
  return node.operands().first(node.Is<ops::MatMul>() ? 1 : node.num_operands());
}

// Whether each entry of the result along that axis depends only on the same entry of the operands.
bool KeepsEntriesApart(const Node& node, int64_t from_end) {
  const auto is_ranked = [](const Value* value) { return !value || value->type().is_ranked(); };
  if (node.num_results() != 1 || !std::ranges::all_of(node.operands(), is_ranked)) return false;
  const Type& result = node.result()->type();
  const auto is_aligned = [&](const Value* value) {
    return !Reaches(value, from_end) || value->type().dim(-from_end) == 1 ||
           value->type().dim(-from_end) == result.dim(-from_end);
  };
  if (!std::ranges::all_of(AlignedOperands(node), is_aligned)) return false;
  if (node.Is<ops::MatMul>()) return from_end > 1 && node.operand(1)->type().rank() == 2;
  if (const auto* norm = node.As<ops::LayerNormalization>()) return from_end > 1 && norm->axis == result.rank() - 1;
  if (const auto* norm = node.As<ops::RMSNormalization>()) return from_end > 1 && norm->axis == result.rank() - 1;
  return node.op().Has(kElementwise) && !node.op().Has(kQuantizes | kNondeterministic);
}

// The nodes that keep the entries apart and whose results only `gather` needs, each after its users.
std::vector<const Node*> NodesBefore(const Node& gather, int64_t from_end) {
  std::vector<const Node*> nodes;
  HashMap<const Value*, int64_t> uses;
  const auto read = [&](const Value* value) {
    if (!Reaches(value, from_end) || value->type().dim(-from_end) == 1 || ++uses[value] < value->num_uses()) return;
    const Node* node = value->producer();
    if (node && &node->graph() == &gather.graph() && KeepsEntriesApart(*node, from_end)) nodes.push_back(node);
  };
  read(gather.operand(0));
  // The list grows meanwhile.
  size_t next = 0;
  while (next < nodes.size()) std::ranges::for_each(AlignedOperands(*nodes[next++]), read);
  return nodes;
}

// With one axis less, the last has another number.
Operator WithoutAnAxis(const Node& node) {
  const auto lowered = [](auto norm) {
    --norm.axis;
    return Operator(norm);
  };
  if (const auto* norm = node.As<ops::LayerNormalization>()) return lowered(*norm);
  return node.Is<ops::RMSNormalization>() ? lowered(*node.As<ops::RMSNormalization>()) : node.op();
}

Rule PickBeforeProducts() {
  const Pattern x = Any().Ranked(), index = Const(), gather = Op<ops::Gather>(x, index);
  return {"pick-before-products",
          "Where one token is picked from many, the layers that treat each alone get only that one.", gather,
          [=](const Match& m, Builder& b) -> Rewrite {
            if (m.constant(index).rank() != 0) return Refuse("it does not pick one entry");
            const int64_t from_end = m.type(x).rank() - m.attrs<ops::Gather>(gather).axis;
            const std::vector<const Node*> nodes = NodesBefore(m.root(), from_end);
            if (std::ranges::none_of(nodes, &Node::Is<ops::MatMul>)) return Refuse("it would save no product");
            HashMap<const Value*, Value*> picked;
            const auto pick = [&](Value* value) {
              if (!Reaches(value, from_end)) return value;
              Value*& entry = picked[value];
              if (!entry) {
                entry = b.Add(ops::Gather{value->type().rank() - from_end}, value,
                              value->type().dim(-from_end) == 1 ? b.Int(0) : m[index]);
              }
              return entry;
            };
            for (const Node* node : nodes | std::views::reverse) {
              Values operands = node->CopyOperands();
              std::ranges::transform(AlignedOperands(*node), operands.begin(), pick);
              Value* entry = b.Add(WithoutAnAxis(*node), std::move(operands));
              picked[node->result()] = entry;
            }
            return picked[m[x]];
          }};
}

}  // namespace

Pass PickEarlyPass() {
  return RewritePass("pick-early", "Leaves out the tokens that nothing reads.", {PickBeforeProducts()});
}

}  // namespace graphopt
