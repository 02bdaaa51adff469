// Passes that replace the ops of training with their decompositions.
#include <ranges>

#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/training.h"
#include "graphopt/passes/autodiff.h"
#include "graphopt/passes/edit.h"
#include "ir/ops/training/adjoints.h"
#include "passes/autodiff/passes.h"
#include "passes/surgery/operation.h"

namespace graphopt {
namespace {

constexpr std::string_view kSpellOut = "spell-out-gradients";
constexpr std::string_view kSplit = "split-batch-norm";

// This is no Edit, which would fold: zeros the size of a weight would be stored, and recognition would miss the forms.
absl::StatusOr<bool> SpellOut(Graph& graph, PassManager& /*manager*/) {
  bool changed = false;
  for (Node& node : graph.nodes()) {
    if (!node.Is<ops::AveragePoolGrad, ops::BatchNormalizationGrad, ops::BroadcastGrad, ops::ChannelMoments,
                 ops::ConvWeightGrad, ops::GatherGrad, ops::MaxPoolGrad>()) {
      continue;
    }
    Builder builder(graph, &node);
    const absl::StatusOr<Values> results = Decompose(node, builder);
    if (!results.ok()) {
      builder.Discard();
      return Unsupported(node.Describe(), " cannot be written in ONNX's ops: ", results.status().message(),
                         "; pin the sizes with --input-shape");
    }
    for (Node* added : builder.added()) {
      graph.mutable_origin(*added) = {.sources = node.origin().sources, .rule = std::string(kSpellOut)};
    }
    ReplaceNode(graph, node, *results);
    for (Node* added : std::views::reverse(builder.added())) {
      if (!added->is_used()) graph.Erase(*added);
    }
    changed = true;
  }
  return changed;
}

absl::StatusOr<bool> SplitBatchNorm(Graph& graph, PassManager& manager) {
  bool changed = false;
  for (Node& node : graph.nodes()) {
    if (manager.options().target.is_file || !node.Is<ops::TrainingBatchNormalization>() || !node.is_used()) continue;
    Edit edit(manager, graph, &node, kSplit);
    const absl::StatusOr<Values> results = Decompose(node, edit.builder());
    if (!results.ok()) continue;
    Edit::Replacements replacements;
    for (Value* result : node.results()) {
      if (result->num_uses() > 0) replacements.emplace_back(result, (*results)[result->index()]);
    }
    ABSL_ASSIGN_OR_RETURN(const bool applied, edit.Commit(std::move(replacements)));
    changed |= applied;
  }
  return changed;
}

}  // namespace

Pass SpellOutGradientsPass() {
  return Required(
      {std::string(kSpellOut), "Writes the ops of gradients that ONNX lacks in those that it has.", SpellOut});
}

Pass SplitBatchNormPass() {
  return {std::string(kSplit), "Takes the moments out of a training BatchNormalization, for its gradient to share.",
          SplitBatchNorm};
}

}  // namespace graphopt
