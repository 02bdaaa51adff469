#include "backends/onednn/passes.h"

#include "backends/onednn/attention/attention_base.h"
#include "backends/onednn/conv/convolution.h"
#include "backends/onednn/conv/depthwise_block.h"
#include "backends/onednn/conv/scaled_conv.h"
#include "backends/onednn/elementwise/elementwise.h"
#include "backends/onednn/matmul/projections.h"
#include "backends/onednn/matmul/tied_table.h"
#include "backends/onednn/movement/channel_shuffle.h"
#include "backends/onednn/training/training_ops.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/lowering/backend_passes.h"
#include "lowering/fusion/fused_ops.h"
#include "lowering/layout/caches.h"
#include "lowering/layout/strides.h"

namespace graphopt::onednn {
namespace {

template <OpStruct T>
Rule Choose(const Operator& kernel, absl::Status (*suits)(const Node&), std::string name, std::string description) {
  return {std::move(name), std::move(description), Op<T>(), [=](const Match& m, Builder& b) -> Rewrite {
            const Node& node = m.root();
            if (node.op().kernel()) return Refuse("its kernel is chosen");
            if (!HasKernel(node).ok()) return Refuse("it has no kernel");
            if (const absl::Status status = suits(node); !status.ok()) return Refuse(status.message());
            return b.AddNode({node.op().WithKernel(kernel), node.CopyOperands(), node.num_results()});
          }};
}

template <OpStruct T>
Rule ChooseWinograd(std::string_view what) {
  return Choose<T>(Winograd{}, SuitsWinograd, "winograd",
                   absl::StrCat("A 3x3 ", what, " runs by Winograd's algorithm where that costs less."));
}

Rules AlgorithmRules() {
  return {Choose<FusedConv>(Narrow{}, SuitsNarrowConv, "narrow-conv",
                            "A convolution with very few result channels is vectorized along its windows."),
          ChooseWinograd<FusedConv>("convolution"),
          ChooseWinograd<ops::ConvTranspose>("ConvTranspose"),
          ChooseWinograd<ops::ConvWeightGrad>("ConvWeightGrad"),
          Choose<FusedConv>(Panels{}, SuitsPanels, "panel-conv",
                            "A convolution that is a matrix product runs on the panel kernel."),
          Choose<FusedConv>(Signal{}, SuitsSignalConv, "signal-conv",
                            "A convolution along one axis reads its windows where they lie."),
          Choose<ops::ConvTranspose>(Signal{}, SuitsSignalConv, "signal-conv",
                                     "A ConvTranspose along one axis is a convolution for each phase of its stride."),
          Choose<ops::ConvTranspose>(Panels{}, TransposeNeedsPanels, "panel-conv",
                                     "A ConvTranspose that oneDNN is slow at is a product for each tap."),
          Choose<ops::ConvWeightGrad>(Panels{}, WeightGradNeedsPanels, "panel-conv",
                                      "A ConvWeightGrad that oneDNN is slow at is a product for each tap."),
          Choose<FusedConv>(Patches{}, SuitsPatches, "patch-conv",
                            "A wide convolution gathers its windows for the panel kernel where that costs less."),
          Choose<ops::Attention>(FewQueries{}, HasFewQueries, "few-queries",
                                 "An attention of few queries reads its keys and values where they lie."),
          Choose<FusedMatMul>(Panels{}, Always, "panel-matmul",
                              "A matrix product runs on the panel kernel rather than on oneDNN's.")};
}

Rules BlockRules(int threads) {
  Rules rules = DepthwiseBlockRules(threads);
  rules.push_back(FuseChannelScales(threads));
  rules.push_back(Choose<ops::Gather>(Panels{}, GathersFromTiedTable, "tied-gather",
                                      "A table that a product has packed is looked up there."));
  std::ranges::move(ChannelShuffleRules(), std::back_inserter(rules));
  return rules;
}

bool IsSupported(const Node& node) { return HasKernel(node).ok(); }

}  // namespace

Pipeline SymbolicPasses() { return {{{DequantizeWeightsPass(), WidenFloatsPass(), SplitAttentionCachesPass()}}}; }

Pipeline SelectionPasses(int threads) {
  return {{{
      SelectKernelsPass(IsSupported),
      FuseEpiloguesPass(IsSupported),
      FuseBatchNormPass(),
      MergeBiasGradPass(),
      RewritePass("choose-algorithms", "Picks the fastest kernel for each convolution, product and attention.",
                  AlgorithmRules()),
      RewritePass("fuse-blocks", "Merges the steps of a network's blocks, to save passes over memory.",
                  BlockRules(threads)),
      FuseProjectionsPass(),
      ClusterPass(CanJoinCluster),
      CachesInPlacePass(TakesPart),
  }}};
}

Pipeline FinalPasses() { return {{{SplitInPlacePass(TakesPart), ConcatInPlacePass(TakesPart)}}}; }

}  // namespace graphopt::onednn
