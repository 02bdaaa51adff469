#include "backends/onednn/passes.h"

#include "backends/onednn/attention/attention.h"
#include "backends/onednn/conv/convolution.h"
#include "backends/onednn/conv/depthwise_block.h"
#include "backends/onednn/conv/scaled_conv.h"
#include "backends/onednn/elementwise/elementwise.h"
#include "backends/onednn/movement/channel_shuffle.h"
#include "backends/onednn/training/training_ops.h"
#include "graphopt/lowering/backend_passes.h"

namespace graphopt::onednn {
namespace {

template <typename Fused>
Rule ChooseAlgorithm(std::string name, std::string description, std::string_view algorithm,
                     absl::Status (*suits)(const Node&)) {
  const Pattern fused = Op<Fused>();
  return {std::move(name), std::move(description), fused, [=](const Match& m, Builder& b) -> Rewrite {
            Fused op = m.attrs<Fused>(fused);
            if (!op.algorithm.empty()) return Refuse("its kernel is chosen");
            if (const absl::Status status = suits(m.root()); !status.ok()) return Refuse(status.message());
            op.algorithm = algorithm;
            return b.Add(op, Values(m.root().operands().begin(), m.root().operands().end()));
          }};
}

Rules AlgorithmRules() {
  return {
      ChooseAlgorithm<FusedConv>("narrow-conv",
                                 "A convolution with very few result channels is vectorized along its windows.",
                                 kNarrow, SuitsNarrowConv),
      ChooseAlgorithm<FusedConv>("winograd", "A 3x3 convolution runs by Winograd's algorithm where that costs less.",
                                 kWinograd, SuitsWinograd),
      WinogradRule<ops::ConvTranspose>(),
      WinogradRule<ops::ConvWeightGrad>(),
      ChooseAlgorithm<FusedConv>("panel-conv", "A convolution that is a matrix product runs on the panel kernel.",
                                 kPanels, SuitsPanels),
      ChooseAlgorithm<FusedConv>("patch-conv",
                                 "A wide convolution gathers its windows for the panel kernel where that costs less.",
                                 kPatches, SuitsPatches),
      ChooseAlgorithm<FusedMatMul>("panel-matmul", "A matrix product runs on the panel kernel rather than on oneDNN's.",
                                   kPanels, Always)};
}

Rules BlockRules(int threads) {
  Rules rules = DepthwiseBlockRules(threads);
  rules.push_back(FuseChannelScales(threads));
  rules.push_back(FuseSplitIntoAttention());
  std::ranges::move(ChannelShuffleRules(), std::back_inserter(rules));
  return rules;
}

bool IsSupported(const Node& node) { return HasKernel(node).ok(); }

}  // namespace

Pipeline SymbolicPasses() { return {{{DequantizeWeightsPass(), WidenFloatsPass()}}}; }

Pipeline SelectionPasses(int threads) {
  return {{{
      SelectKernelsPass(IsSupported),
      FuseEpiloguesPass(IsSupported),
      FuseBatchNormPass(),
      MergeBiasGradPass(),
      RewritePass("choose-algorithms", "Picks the fastest kernel for each convolution and product.", AlgorithmRules()),
      RewritePass("fuse-blocks", "Merges the steps of a network's blocks, to save passes over memory.",
                  BlockRules(threads)),
      ClusterPass(CanJoinCluster),
  }}};
}

}  // namespace graphopt::onednn
