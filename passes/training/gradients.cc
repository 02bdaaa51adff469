// What happens to the gradients between the backward pass and the update.
#include <algorithm>

#include "graphopt/ir/ops/optimizers.h"
#include "graphopt/ir/ops/reduction.h"
#include "ir/ops/common/expr.h"
#include "ir/ops/training/collectives.h"
#include "ir/support/hash_map.h"
#include "passes/training/passes.h"

namespace graphopt {
namespace {

// A larger bucket sets out later, and a smaller one pays more for the network's latency.
constexpr int64_t kBucketBytes = int64_t{16} << 20U;

struct GradientUse {
  Node* optimizer;
  int operand;

  Value* value() const { return optimizer->operand(operand); }
};

std::vector<GradientUse> GradientUses(const Graph& graph) {
  std::vector<GradientUse> uses;
  for (Node& node : graph.nodes()) {
    const std::optional<int> states = ops::NumOptimizerStates(node.op());
    if (!states) continue;
    const auto at = ops::UpdatePositions::Of(node.num_operands(), *states);
    for (int i = 0; i < at.num_parameters; ++i) uses.push_back({&node, at.gradient(i)});
  }
  return uses;
}

void Sign(Graph& graph, const Builder& builder, std::string_view pass) {
  for (Node* node : builder.added()) graph.mutable_origin(*node).rule = pass;
}

constexpr std::string_view kReduce = "reduce-gradients", kClip = "clip-gradients";

absl::StatusOr<bool> Reduce(Graph& graph, const std::shared_ptr<Ranks>& ranks) {
  std::vector<GradientUse> uses = GradientUses(graph);
  if (uses.empty()) return false;
  Builder last(graph, uses.front().optimizer);
  HashMap<const Node*, int64_t> positions = {{nullptr, 0}};
  for (const Node& node : graph.nodes()) positions.emplace(&node, std::ssize(positions));
  std::ranges::stable_sort(uses, {}, [&](const GradientUse& use) { return positions.at(use.value()->producer()); });

  Values started, bucket;
  for (int64_t bytes = 0; const GradientUse& use : uses) {
    const Node* producer = bucket.emplace_back(use.value())->producer();
    // A gradient's own type may know less.
    const auto at =
        ops::UpdatePositions::Of(use.optimizer->num_operands(), *ops::NumOptimizerStates(use.optimizer->op()));
    const Type& parameter = use.optimizer->operand(use.operand - at.num_parameters)->type();
    bytes += CountElements(parameter.sizes()).value_or(0) * ElementSize(parameter.dtype);
    if (bytes < kBucketBytes && &use != &uses.back()) continue;
    Builder builder(graph, producer ? producer->next() : graph.first());
    const auto count = static_cast<int>(bucket.size());
    std::ranges::copy(builder.AddNode({ops::StartAllReduce{ranks}, std::exchange(bucket, {}), count}),
                      std::back_inserter(started));
    ABSL_RETURN_IF_ERROR(builder.status());
    Sign(graph, builder, kReduce);
    bytes = 0;
  }
  const Values sums = last.AddNode({ops::AwaitAllReduce{ranks}, started, static_cast<int>(started.size())});
  ABSL_RETURN_IF_ERROR(last.status());
  Sign(graph, last, kReduce);
  for (size_t i = 0; i < uses.size(); ++i) graph.SetOperand(*uses[i].optimizer, uses[i].operand, sums[i]);
  return true;
}

// By the formula of PyTorch's clip_grad_norm_.
absl::StatusOr<bool> Clip(Graph& graph, float most) {
  const std::vector<GradientUse> uses = GradientUses(graph);
  if (uses.empty()) return false;
  Builder builder(graph, uses.front().optimizer);
  Expr squares;
  for (const GradientUse& use : uses) {
    const Expr own = Expr(builder, use.value()).Apply(ops::ReduceSumSquare{.keepdims = false});
    squares = squares ? squares + own.CastTo(squares.dtype()) : own;
  }
  const Expr factor = (most / (squares.Apply(ops::Sqrt{}) + 1e-6)).Apply(ops::Min{}, 1);
  for (const GradientUse& use : uses) {
    const Expr gradient(builder, use.value());
    graph.SetOperand(*use.optimizer, use.operand, (gradient * factor.CastTo(gradient.dtype())).value());
  }
  ABSL_RETURN_IF_ERROR(builder.status());
  Sign(graph, builder, kClip);
  return true;
}

}  // namespace

Pass ReduceGradientsPass(std::shared_ptr<Ranks> ranks) {
  return Required({std::string(kReduce),
                   "With several ranks, sums the gradients in buckets while the backward pass goes on.",
                   [ranks = std::move(ranks)](Graph& graph, PassManager&) { return Reduce(graph, ranks); }});
}

Pass ClipGradientsPass(float most) {
  return Required({std::string(kClip), "With --clip-norm, limits the norm of all gradients together.",
                   [most](Graph& graph, PassManager&) { return Clip(graph, most); }});
}

}  // namespace graphopt
