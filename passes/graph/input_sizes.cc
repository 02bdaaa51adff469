// Learns about the sizes of a model's inputs from the nodes that always run. Where such a node would fail the model has
// no result, so no rewrite has to keep one. What is learnt goes into the symbols of the inputs.
#include <algorithm>

#include "graphopt/ir/ops/control_flow.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/graph/inference.h"
#include "ir/types/symbols.h"
#include "passes/graph/builtin.h"

namespace graphopt {
namespace {

// Each trial infers the whole graph. The sizes that matter come first, before those of a decoder's many caches.
constexpr size_t kMostTrials = 8;

Dims InputSymbols(const Graph& graph) {
  Dims symbols;
  for (const Value* input : graph.inputs()) {
    if (!input->type().is_ranked() || input->num_uses() == 0) continue;
    for (const Dim& dim : input->type().dims()) {
      if (IsSymbol(dim) && std::ranges::count(symbols, dim) == 0) symbols.push_back(dim);
    }
  }
  return symbols;
}

void ReplaceInInputs(Graph& graph, const Dim& symbol, const Dim& replacement) {
  for (const Value* input : graph.inputs()) {
    Type type = input->type();
    if (!type.shape) continue;
    std::ranges::replace(*type.shape, symbol, replacement);
    graph.SetInputType(input->index(), std::move(type));
  }
}

// Whether every runtime refuses what inference does. Concat and pooling let empty tensors off their checks.
bool IsStrict(const Node& node) {
  return node.op().Has(kElementwise) ||
         node.Is<ops::Reshape, ops::Squeeze, ops::Expand, ops::Gather, ops::MatMul, ops::Gemm>();
}

bool FailsInEitherBranch(const Node& node) {
  // In a body, a node that fails only leaves its types unknown.
  const auto fails = [](const Node& inner) {
    if (!IsStrict(inner) || inner.result()->type().is_tensor()) return FailsInEitherBranch(inner);
    InferContext context = ContextOf(inner);
    return !InferTypes(inner.op(), context).ok();
  };
  return node.Is<ops::If>() && std::ranges::any_of(node.body(0).nodes(), fails) &&
         std::ranges::any_of(node.body(1).nodes(), fails);
}

bool FailsAtZero(const Graph& graph, const Dim& symbol) {
  const std::unique_ptr<Graph> trial = graph.Clone();
  ReplaceInInputs(*trial, symbol, 0);
  for (Node& node : trial->nodes()) {
    if (!trial->Reinfer(node).ok()) return IsStrict(node);
    if (FailsInEitherBranch(node)) return true;
  }
  return false;
}

// Pairs of dims that `node` needs to be equal.
std::vector<std::pair<Dim, Dim>> EqualDims(const Node& node) {
  const auto is_ranked = [](const Value* value) { return !value || value->type().is_ranked(); };
  if (!node.Is<ops::MatMul, ops::Gemm, ops::Concat>() || !std::ranges::all_of(node.operands(), is_ranked)) return {};
  const Type& first = node.operand(0)->type();
  if (const auto* gemm = node.As<ops::Gemm>()) {
    return {{first.dim(gemm->trans_a ? 0 : 1), node.operand(1)->type().dim(gemm->trans_b ? 1 : 0)}};
  }
  if (node.Is<ops::MatMul>()) {
    const Type& second = node.operand(1)->type();
    return {{first.dim(-1), second.dim(second.rank() == 1 ? 0 : -2)}};
  }
  std::vector<std::pair<Dim, Dim>> pairs;
  const int64_t axis = node.As<ops::Concat>()->axis;
  for (const Value* part : node.operands()) {
    for (int i = 0; i < first.rank() && part->type().dim(axis).AtLeast(1) == Answer::kYes; ++i) {
      if (i != axis) pairs.emplace_back(node.result()->type().dim(i), part->type().dim(i));
    }
  }
  return pairs;
}

// Only symbols of one label are merged, so that the inputs keep their spelling.
bool MergeEqualSymbols(Graph& graph) {
  bool merged = false;
  for (const Node& node : graph.nodes()) {
    for (const auto& [left, right] : EqualDims(node)) {
      Dims two = SymbolsOf(left - right);
      if (two.size() != 2 || !two[0].is_named() || two[0].ToString() != two[1].ToString()) continue;
      if (left - right != two[0] - two[1] && right - left != two[0] - two[1]) continue;
      const Dims live = InputSymbols(graph);
      if (std::ranges::count(live, two[0]) == 0 || std::ranges::count(live, two[1]) == 0) continue;
      if (two[1].AtLeast(1) == Answer::kYes) std::swap(two[0], two[1]);
      ReplaceInInputs(graph, two[1], two[0]);
      merged = true;
    }
  }
  return merged;
}

void Forget(Graph& graph) {
  for (const Value* input : graph.inputs()) {
    Type type = input->type();
    for (int axis = 0; type.is_ranked() && axis < type.rank(); ++axis) {
      if (IsSymbol(type.dim(axis))) (*type.shape)[axis] = WithNothingLearnt(type.dim(axis), input->index(), axis);
    }
    graph.SetInputType(input->index(), std::move(type));
  }
}

absl::StatusOr<bool> LearnInputSizes(Graph& graph, PassManager& manager) {
  if (graph.is_body()) return false;
  const auto has_changed = [&graph, before = TypesOf(graph.inputs())] {
    return !std::ranges::equal(before, TypesOf(graph.inputs()), &Type::IsSpelledLike);
  };
  // A file must declare no type that rests on a node which is no longer in it.
  if (manager.options().target.is_file) Forget(graph);
  Dims symbols = InputSymbols(graph);
  symbols.resize(std::min(symbols.size(), kMostTrials));
  for (const Dim& symbol : symbols) {
    if (symbol.AtLeast(1) != Answer::kYes && FailsAtZero(graph, symbol))
      ReplaceInInputs(graph, symbol, AsPositive(symbol));
  }
  for (bool is_stale = has_changed(); is_stale || MergeEqualSymbols(graph); is_stale = false) {
    ABSL_RETURN_IF_ERROR(graph.ReinferAll().status());
  }
  return has_changed();
}

}  // namespace

Pass LearnInputSizesPass() {
  return {"learn-input-sizes", "Finds the input dims that must be equal, or above 0, for the model to run at all.",
          LearnInputSizes};
}

}  // namespace graphopt
