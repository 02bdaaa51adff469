// BatchNormalization across ranks. Its ops stay, so that their kernels do: the moments are pooled before they are used,
// and the gradient is corrected afterwards.
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/training.h"
#include "ir/ops/common/expr.h"
#include "ir/ops/training/collectives.h"
#include "ir/support/hash_map.h"
#include "passes/surgery/operation.h"
#include "passes/training/passes.h"

namespace graphopt {
namespace {

constexpr std::string_view kShare = "share-batch-norm";

class BatchNormSharer {
 public:
  BatchNormSharer(Graph& graph, std::shared_ptr<Ranks> ranks, Value* has_samples)
      : graph_(graph), ranks_(std::move(ranks)), has_samples_(has_samples) {}

  absl::StatusOr<bool> Run() {
    for (Node& node : graph_.nodes()) {
      if (!node.Is<ops::TrainingBatchNormalization>()) continue;
      Builder builder(graph_, &node);
      ABSL_ASSIGN_OR_RETURN(const Values results, Decompose(node, builder));
      ABSL_RETURN_IF_ERROR(Replace(node, results, builder));
    }
    for (Node& node : graph_.nodes()) {
      if (!node.Is<ops::ChannelMoments, ops::BatchNormalizationGrad>()) continue;
      Builder builder(graph_, &node);
      ABSL_RETURN_IF_ERROR(
          Replace(node, node.Is<ops::ChannelMoments>() ? Moments(node, builder) : Gradients(node, builder), builder));
    }
    return !pools_.empty();
  }

 private:
  struct Pool {
    Values moments;
    // The elements of a channel on all ranks.
    Value* count;
  };

  absl::Status Replace(Node& node, const Values& results, const Builder& builder) {
    ABSL_RETURN_IF_ERROR(WithContext(node.Describe(), builder.status()));
    for (Node* added : builder.added())
      graph_.mutable_origin(*added) = {.sources = node.origin().sources, .rule = std::string(kShare)};
    ReplaceNode(graph_, node, results);
    return absl::OkStatus();
  }

  std::vector<Expr> Summed(const Values& parts, Builder& b) const {
    std::vector<Expr> sums;
    for (Value* sum : b.AddNode({ops::AllReduce{ranks_}, parts, static_cast<int>(parts.size())}))
      sums.emplace_back(b, sum);
    return sums;
  }

  static Expr OwnCount(Expr x) { return x.Count(AxesBut(1, x.rank())); }
  Expr Presence(Expr like) const { return Expr(like.builder(), has_samples_).CastTo(like.dtype()); }

  // The variance is taken about the pooled mean, so nothing cancels.
  Values Moments(const Node& node, Builder& b) {
    const Expr x(b, node.operand(0));
    if (const auto found = pools_.find(x.value()); found != pools_.end()) return found->second.moments;
    const Values own = b.AddNode({ops::ChannelMoments{}, {x.value()}, 2});
    const Expr own_mean(b, own[0]), own_variance(b, own[1]), count = OwnCount(x) * Presence(x);
    const std::vector<Expr> totals = Summed({(own_mean * count).value(), count.value()}, b);
    const Expr mean = totals[0] / totals[1], shift = own_mean - mean;
    const Expr variance = Summed({((own_variance + shift * shift) * count).value()}, b)[0] / totals[1];
    return (pools_[x.value()] = {{mean.value(), variance.value()}, totals[1].value()}).moments;
  }

  // The op takes the means of dy and of dy * z over this rank's samples off the gradient. Those of all are due.
  Values Gradients(const Node& node, Builder& b) {
    Values own = b.AddNode({node.op(), node.CopyOperands(), 3});
    if (node.result()->num_uses() == 0) return own;
    const Expr x(b, node.operand(1)), scale(b, node.operand(2)), mean(b, node.operand(3)), variance(b, node.operand(4));
    const auto pool =
        std::ranges::find_if(pools_, [&](const auto& one) { return one.second.moments[0] == mean.value(); });
    const Expr own_count = OwnCount(x), share = Presence(x) / Expr(b, pool->second.count);
    const std::vector<Expr> totals = Summed({own[1], own[2]}, b);
    const auto excess = [&](int sum) { return Expr(b, own[1 + sum]) / own_count - totals[sum] * share; };
    const Expr deviation = (variance + node.As<ops::BatchNormalizationGrad>()->epsilon).Apply(ops::Sqrt{});
    const Expr factor = scale / deviation;
    const Expr slope = (excess(0) * factor / deviation).Along(1, x.rank());
    const Expr offset = (excess(1) * factor).Along(1, x.rank());
    const Expr along_z = (x - mean.Along(1, x.rank())) * slope;
    own[0] = (Expr(b, own[0]) + (along_z + offset)).value();
    return own;
  }

  Graph& graph_;
  std::shared_ptr<Ranks> ranks_;
  Value* has_samples_;
  // By what is normalized.
  HashMap<const Value*, Pool> pools_;
};

}  // namespace

Pass ShareBatchNormPass(std::shared_ptr<Ranks> ranks) {
  return Required({std::string(kShare), "With several ranks, normalizes a batch by the moments of all its samples.",
                   [ranks = std::move(ranks)](Graph& graph, PassManager&) -> absl::StatusOr<bool> {
                     if (graph.is_body()) return false;
                     ABSL_ASSIGN_OR_RETURN(Value* const has_samples, FindInput(graph, kHasSamples));
                     return BatchNormSharer(graph, ranks, has_samples).Run();
                   }});
}

}  // namespace graphopt
