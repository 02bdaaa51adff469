// Finds the clusters of elementwise nodes.
#include <algorithm>
#include <map>

#include "graphopt/ir/op_context.h"
#include "graphopt/passes/edit.h"
#include "ir/support/hash_map.h"
#include "lowering/fusion/fused_ops.h"

namespace graphopt {
namespace {

constexpr std::string_view kName = "fuse-elementwise";
// Keeps a cluster's intermediate blocks within the first-level cache.
constexpr size_t kMaxNodes = 24;
// The cluster of each user goes through all uses of a value to see whether its producer may join, which would save one
// read among them all.
constexpr int kMaxUses = 256;

using Positions = HashMap<const Node*, int64_t>;

// A cluster takes the place of its last node. So a producer may join if its other users all come after that place,
// which also rules out cycles.
std::vector<Node*> Grow(Node& last, const Positions& positions, absl::FunctionRef<bool(const Node&)> can_join) {
  std::vector<Node*> members;
  std::map<int64_t, Node*> candidates = {{positions.at(&last), &last}};
  while (!candidates.empty() && members.size() < kMaxNodes) {
    Node* node = candidates.extract(std::prev(candidates.end())).mapped();
    const auto is_served = [&](const Use& use) {
      // A node without a position is the return or a later cluster.
      const auto found = positions.find(&use.user());
      return found == positions.end() || found->second > positions.at(&last) ||
             std::ranges::count(members, &use.user()) > 0;
    };
    if (node->result()->num_uses() > kMaxUses && node != &last) continue;
    if (!can_join(*node) || node->result()->type().dims() != last.result()->type().dims() ||
        !std::ranges::all_of(node->result()->uses(), is_served)) {
      continue;
    }
    members.push_back(node);
    for (const Value* operand : node->operands()) {
      if (operand && positions.contains(operand->producer()))
        candidates[positions.at(operand->producer())] = operand->producer();
    }
  }
  std::ranges::reverse(members);
  return members;
}

absl::StatusOr<bool> Fuse(Graph& graph, PassManager& manager, const std::vector<Node*>& members) {
  NodeSpec spec{Cluster{}};
  Graph& body = *spec.bodies.emplace_back(Graph::NewBody());
  Builder inner(body);
  HashMap<const Value*, Value*> copies = {{nullptr, nullptr}};
  Values exported;
  Values outputs;
  for (const Node* node : members) {
    Values operands;
    for (Value* operand : node->operands()) {
      if (!copies.contains(operand) && operand->constant() && operand->constant()->num_elements() == 1) {
        copies[operand] = inner.Constant(*operand->constant());
      } else if (!copies.contains(operand)) {
        copies[operand] = body.AddInput(operand->name(), operand->type());
        spec.operands.push_back(operand);
      }
      operands.push_back(copies[operand]);
    }
    Value* copy = copies[node->result()] = inner.Copy(*node, operands)[0];
    if (std::ranges::any_of(node->result()->uses(),
                            [&](const Use& use) { return std::ranges::count(members, &use.user()) == 0; })) {
      exported.push_back(node->result());
      outputs.push_back(copy);
    }
  }
  spec.num_results = static_cast<int>(outputs.size());
  body.SetOutputs(std::move(outputs));
  Edit edit(manager, graph, members.back(), kName);
  Edit::Replacements replacements;
  for (Value* result : edit.builder().AddNode(std::move(spec)))
    replacements.emplace_back(exported[result->index()], result);
  return edit.Commit(std::move(replacements));
}

absl::StatusOr<bool> FuseClusters(Graph& graph, PassManager& manager, const NodePredicate& can_join) {
  if (graph.is_body()) return false;
  Positions positions;
  std::vector<Node*> order;
  for (Node& node : graph.nodes()) {
    positions[&node] = std::ssize(order);
    order.push_back(node.op().Has(kElementwise) ? &node : nullptr);
  }
  const auto is_joinable = [&](const Node& node) { return node.op().Has(kElementwise) && can_join(node); };
  // All clusters are found before any is built, which moves nodes.
  std::vector<std::vector<Node*>> clusters;
  for (int64_t position = std::ssize(order) - 1; position >= 0; --position) {
    if (!order[position]) continue;
    const std::vector<Node*> members = Grow(*order[position], positions, is_joinable);
    if (members.size() < 2) continue;
    for (const Node* member : members) {
      order[positions.at(member)] = nullptr;
      positions.erase(member);
    }
    clusters.push_back(members);
  }
  bool changed = false;
  for (const std::vector<Node*>& members : clusters) {
    ABSL_ASSIGN_OR_RETURN(const bool fused, Fuse(graph, manager, members));
    changed |= fused;
  }
  return changed;
}

}  // namespace

absl::Status Cluster::Infer(InferContext& c) const {
  std::vector<Type> arguments(c.num_operands());
  for (int i = 0; i < c.num_operands(); ++i) arguments[i] = c.type(i);
  return c.YieldAll(c.InferBody(0, &arguments));
}

absl::Status Cluster::Evaluate(EvalContext& c) const {
  std::vector<Datum> arguments(c.num_operands());
  for (int i = 0; i < c.num_operands(); ++i) arguments[i] = c.datum(i);
  ABSL_ASSIGN_OR_RETURN(std::vector<Datum> results, c.RunBody(0, std::move(arguments)));
  return c.YieldAll(std::move(results));
}

Pass ClusterPass(NodePredicate can_join) {
  return {std::string(kName), "Makes each connected run of elementwise ops one pass over memory.",
          [can_join = std::move(can_join)](Graph& graph, PassManager& manager) {
            return FuseClusters(graph, manager, can_join);
          }};
}

}  // namespace graphopt
