// Folds the constant subgraphs that cannot be folded node by node, since some node makes the constants larger. What
// counts is the size of a subgraph's results, not that of the values on the way.
#include <algorithm>
#include <ranges>

#include "graphopt/passes/edit.h"
#include "ir/support/hash_map.h"
#include "passes/graph/builtin.h"
#include "passes/graph/components.h"
#include "passes/rewrite/folding.h"

namespace graphopt {
namespace {

constexpr std::string_view kFoldSubgraphsName = "fold-subgraphs";
// A constant of this size counts as a weight.
constexpr int64_t kWeightBytes = 1024;

using NodeSet = HashSet<const Node*>;

bool IsReadOutside(const Value& value, const NodeSet& nodes) {
  return std::ranges::any_of(value.uses(), [&](const Use& use) { return !nodes.contains(&use.user()); });
}

int64_t TotalBytes(absl::Span<Value* const> values) {
  int64_t bytes = 0;
  for (const Value* value : values) bytes += value ? BytesOf(value->type()) : 0;
  return bytes;
}

// The nodes that depend on constants alone, and have results of known size.
std::vector<Node*> FindConstantNodes(const Graph& graph, NodeSet& members) {
  const auto is_constant = [&](const Value* value) {
    return !value || value->constant() || members.contains(value->producer());
  };
  const auto is_static = [](const Value* value) { return value->type().is_static(); };
  std::vector<Node*> nodes;
  for (Node& node : graph.nodes()) {
    if (std::ranges::all_of(node.operands(), is_constant) && IsOfFoldableKind(node) && node.is_used() &&
        std::ranges::all_of(node.results(), is_static)) {
      members.insert(nodes.emplace_back(&node));
    }
  }
  return nodes;
}

// A last step that breaks the limit on its own, such as a large Expand, stays, so that what leads up to it can fold.
void LeaveOutInflaters(std::vector<Node*>& nodes, NodeSet& members, int64_t limit) {
  for (const Node* node : std::views::reverse(nodes)) {
    const Values results = node->results();
    const auto is_read_inside = [&](const Value* value) {
      return std::ranges::any_of(value->uses(), [&](const Use& use) { return members.contains(&use.user()); });
    };
    if (TotalBytes(results) - TotalBytes(node->operands()) > limit && std::ranges::none_of(results, is_read_inside)) {
      members.erase(node);
    }
  }
  std::erase_if(nodes, [&](const Node* node) { return !members.contains(node); });
}

struct Subgraph {
  Component nodes;
  // The values that other nodes read.
  Values results;
  int64_t growth = 0;
  // Of the constants that it reads, but for splats.
  int64_t stored_bytes = 0;
  // Whether the results are as large as a weight that they are made from, and which stays.
  bool copies_weight = false;
};

Subgraph Weigh(Component nodes, const NodeSet& members) {
  Subgraph subgraph{std::move(nodes)};
  HashMap<const Value*, int> reads;
  for (const Node* node : subgraph.nodes) {
    for (const Value* operand : node->operands()) {
      if (operand && operand->constant()) ++reads[operand];
    }
    std::ranges::copy_if(node->results(), std::back_inserter(subgraph.results),
                         [&](const Value* result) { return IsReadOutside(*result, members); });
  }
  const int64_t result_bytes = subgraph.growth = TotalBytes(subgraph.results);
  for (const auto& [constant, count] : reads) {
    const int64_t bytes = BytesOf(constant->type());
    if (!constant->constant()->is_splat()) subgraph.stored_bytes += bytes;
    if (GoesAwayWith(*constant, count)) {
      subgraph.growth -= bytes;
    } else if (bytes >= kWeightBytes && result_bytes >= bytes) {
      subgraph.copies_weight = true;
    }
  }
  return subgraph;
}

// Nothing if a node fails.
std::optional<std::vector<Tensor>> Compute(const Subgraph& subgraph) {
  struct Computed {
    Tensor tensor;
    int uses_left;
  };
  // On its own, each node could multiply what the one before it has made.
  const WorkLimit limit(FoldingAllowance(subgraph.stored_bytes));
  HashMap<const Value*, Computed> computed;
  for (const Node* node : subgraph.nodes) {
    std::vector<Datum> operands(node->num_operands());
    for (int i = 0; i < node->num_operands(); ++i) {
      const Value* operand = node->operand(i);
      if (!operand) continue;
      operands[i] = operand->constant() ? *operand->constant() : computed.at(operand).tensor;
      if (!operand->constant() && --computed.at(operand).uses_left == 0) computed.erase(operand);
    }
    const absl::StatusOr<std::vector<Tensor>> tensors = Fold(*node, operands);
    if (!tensors.ok()) return std::nullopt;
    for (const Value* result : node->results()) computed[result] = {(*tensors)[result->index()], result->num_uses()};
  }
  std::vector<Tensor> results;
  for (const Value* result : subgraph.results) results.push_back(computed.at(result).tensor);
  return results;
}

absl::StatusOr<bool> Replace(const Subgraph& subgraph, Graph& graph, PassManager& manager) {
  const std::optional<std::vector<Tensor>> tensors =
      manager.Allows(kFoldSubgraphsName) ? Compute(subgraph) : std::nullopt;
  if (!tensors || tensors->empty()) return false;
  Edit edit(manager, graph, subgraph.nodes.front(), kFoldSubgraphsName);
  Edit::Replacements replacements;
  for (size_t i = 0; i < tensors->size(); ++i) {
    replacements.emplace_back(subgraph.results[i], edit.builder().Constant((*tensors)[i]));
  }
  return edit.Commit(std::move(replacements));
}

// The subgraphs that grow fold all together or not at all. Were it first come, first served, each further run of the
// optimizer would bring a new allowance and fold a few more.
absl::StatusOr<bool> FoldSubgraphs(Graph& graph, PassManager& manager) {
  NodeSet members;
  std::vector<Node*> nodes = FindConstantNodes(graph, members);
  if (nodes.empty()) return false;
  const PassOptions& options = manager.options();
  const int64_t limit =
      std::max(kFreeGrowth, options.max_growth ? *options.max_growth : DefaultGrowth(*manager.model().graph));
  LeaveOutInflaters(nodes, members, limit);

  const auto links = [](const Node&, const Value& value) {
    return !value.constant() || BytesOf(value.type()) > kFreeGrowth;
  };
  std::vector<Subgraph> subgraphs;
  int64_t total_growth = 0;
  for (Component& component : ConnectedComponents(nodes, links)) {
    Subgraph subgraph = Weigh(std::move(component), members);
    if (subgraph.growth > limit || (subgraph.copies_weight && options.target.is_file && !options.max_growth)) continue;
    if (subgraph.growth > kFreeGrowth) total_growth += subgraph.growth;
    subgraphs.push_back(std::move(subgraph));
  }
  bool changed = false;
  for (const Subgraph& subgraph : subgraphs) {
    if (subgraph.growth > kFreeGrowth && total_growth > limit) continue;
    ABSL_ASSIGN_OR_RETURN(const bool folded, Replace(subgraph, graph, manager));
    changed |= folded;
  }
  // The values may show a fault of the model, which the verifier would blame on this pass.
  if (changed && !graph.is_body()) ABSL_RETURN_IF_ERROR(graph.ReinferAll().status());
  return changed;
}

}  // namespace

Pass FoldSubgraphsPass() {
  return {std::string(kFoldSubgraphsName), "Folds constant subgraphs whose results stay within the limit on growth.",
          FoldSubgraphs};
}

}  // namespace graphopt
