#include "backends/onednn/passes.h"

#include "backends/onednn/attention/attention_base.h"
#include "backends/onednn/codes/code_ops.h"
#include "backends/onednn/conv/convolution.h"
#include "backends/onednn/conv/depthwise_block.h"
#include "backends/onednn/conv/scaled_conv.h"
#include "backends/onednn/elementwise/elementwise.h"
#include "backends/onednn/elementwise/instruction_set.h"
#include "backends/onednn/matmul/projections.h"
#include "backends/onednn/matmul/tied_table.h"
#include "backends/onednn/movement/channel_shuffle.h"
#include "backends/onednn/simd/panel.h"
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

// Whether the CPU has AMX, and the rows and weights of a product fill its tiles.
absl::Status FillsTiles(const Value* weights, const Value* result, int64_t channel_axis) {
  constexpr double kFewestRows = 32, kLeastWidth = 64;
  if (!NarrowInstructionsFor(VectorLanes()).amx) return Unsupported("the CPU has no AMX");
  const auto columns = static_cast<double>(TypicalSizes(result)[channel_axis]);
  const bool is_large = weights->constant() && columns >= kLeastWidth &&
                        TypicalCount(weights) / columns >= kLeastWidth && TypicalCount(result) / columns >= kFewestRows;
  return is_large ? absl::OkStatus() : Unsupported("it is small");
}

absl::Status CodesFillTiles(const Node& node) {
  const int64_t axis = node.As<CodeProduct>()->ChannelAxis(node.result()->type().rank());
  return FillsTiles(node.operand(kCodeWeights), node.result(), axis);
}

// oneDNN generates code for each size.
absl::Status FloatsFillTiles(const Node& node) {
  ABSL_RETURN_IF_ERROR(NeedsKnownSizes(node));
  return FillsTiles(node.operand(kWeights), node.result(), node.Is<FusedConv>() ? 1 : node.result()->type().rank() - 1);
}

Rules Bfloat16TileRules() {
  const std::string description = "In bfloat16, a large product or convolution runs on AMX.";
  return {Choose<FusedConv>(Tiles{}, FloatsFillTiles, "amx", description),
          Choose<FusedMatMul>(Tiles{}, FloatsFillTiles, "amx", description)};
}

// Bands are not rounded to bfloat16, so there patches are faster.
absl::Status SuitsBandsBesidePairs(const Node& node) {
  return SuitsPatchesOfPairs(node).ok() ? Unsupported("it suits patches") : SuitsBands(node);
}

Rules AlgorithmRules(Pairs pairs) {
  Rules rules = {
      Choose<CodeProduct>(Tiles{}, CodesFillTiles, "amx", "A large product of codes runs on AMX."),
      Choose<CodeProduct>(Panels{}, Always, "panel-codes",
                          "A product of codes runs on the panel kernel rather than on oneDNN's."),
      Choose<FusedConv>(Narrow{}, SuitsNarrowConv, "narrow-conv",
                        "A convolution with very few result channels is vectorized along its windows."),
      ChooseWinograd<FusedConv>("convolution"),
      Choose<FusedConv>(SignalTiles{}, SuitsSignalWinograd, "winograd",
                        "A convolution along one long axis runs by Winograd's algorithm."),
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
      Choose<FusedConv>(Bands{}, pairs == Pairs::kNone ? SuitsBands : SuitsBandsBesidePairs, "band-conv",
                        "A convolution with few channels, or with groups, reads its windows in a copy of a few rows."),
      Choose<FusedConv>(Patches{}, pairs == Pairs::kNone ? SuitsPatches : SuitsPatchesOfPairs, "patch-conv",
                        "A wide convolution gathers its windows for the panel kernel where that costs less."),
      Choose<ops::Attention>(FewQueries{}, HasFewQueries, "few-queries",
                             "An attention of few queries reads its keys and values where they lie."),
      Choose<FusedMatMul>(Panels{}, Always, "panel-matmul",
                          "A matrix product runs on the panel kernel rather than on oneDNN's.")};
  if (pairs == Pairs::kNative) std::ranges::move(Bfloat16TileRules(), std::inserter(rules, rules.begin()));
  return rules;
}

Rules BlockRules(int threads, Pairs pairs) {
  Rules rules = DepthwiseBlockRules(threads);
  rules.push_back(FuseChannelScales(threads));
  if (pairs == Pairs::kNone) {
    rules.push_back(Choose<ops::Gather>(Panels{}, GathersFromTiedTable, "tied-gather",
                                        "A table that a product has packed is looked up there."));
  }
  std::ranges::move(ChannelShuffleRules(), std::back_inserter(rules));
  return rules;
}

bool IsSupported(const Node& node) { return HasKernel(node).ok(); }

}  // namespace

Pipeline SymbolicPasses() {
  return {{{QuantizeWeightsPass(), SelectCodesPass(), PackWeightsPass(), DequantizeWeightsPass(), FuseCodesPass(),
            WidenFloatsPass(), PickEarlyPass(), SplitAttentionCachesPass()}}};
}

Pipeline SelectionPasses(int threads, Pairs pairs) {
  return {{{
      SelectKernelsPass(IsSupported),
      FuseEpiloguesPass(IsSupported),
      FuseBatchNormPass(),
      MergeBiasGradPass(),
      RewritePass("choose-algorithms", "Picks the fastest kernel for each convolution, product and attention.",
                  AlgorithmRules(pairs)),
      RewritePass("fuse-blocks", "Merges the steps of a network's blocks, to save passes over memory.",
                  BlockRules(threads, pairs)),
      FuseProjectionsPass(),
      ClusterPass(CanJoinCluster),
      CachesInPlacePass(TakesPart),
  }}};
}

Pipeline FinalPasses() { return {{{SplitInPlacePass(TakesPart), ConcatInPlacePass(TakesPart)}}}; }

}  // namespace graphopt::onednn
