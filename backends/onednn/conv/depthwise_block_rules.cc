// The DepthwiseBlock op, and the rules that grow one around a depthwise convolution.
#include <algorithm>

#include "backends/onednn/algorithms.h"
#include "backends/onednn/conv/depthwise_block.h"
#include "backends/onednn/simd/conv/depthwise.h"
#include "backends/onednn/simd/panel.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/ops/pooling.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/lowering/layouts.h"
#include "ir/ops/common/resolved.h"
#include "ir/types/finite.h"

namespace graphopt::onednn {
namespace {

using enum DepthwiseBlock::Operand;

Pattern Pointwise(const Pattern& image) {
  return Op<FusedConv>(image, Const())
      .Where([](const Value& value) { return value.producer()->op().RunsOn<Panels>(); }, "run on the panel kernel");
}

// A block that ends with its depthwise convolution, and has no means yet.
Pattern Open(const Pattern& block) {
  return block.Where(
      [](const Value& value) {
        return !value.producer()->operand(kProjectionWeights) && value.producer()->num_results() == 1;
      },
      "have no projection and no means yet");
}

bool AveragesPixels(const Node& node) {
  if (!node.Is<ops::ReduceMean>()) return node.Is<ops::GlobalAveragePool>();
  const std::optional<ops::Reduction> reduction = ops::ResolveReduction(node);
  return reduction && reduction->axes == Sizes{2, 3};
}

Rule SelectDepthwise() {
  const Pattern image = Any(), weights = Const(), conv = Op<FusedConv>(image, weights);
  return {"depthwise-conv",
          "A convolution that is depthwise, or has small groups, runs on a kernel that can take in its neighbours.",
          conv, [=](const Match& m, Builder& b) -> Rewrite {
            const FusedConv& op = m.attrs<FusedConv>(conv);
            const ops::Windowing& window = op.conv.window;
            const int64_t group = m.constant(weights).size(1);
            if (window.rank() != 2 || m.type(conv).dim(1) != group * op.conv.group || op.conv.group == 1)
              return Refuse("it is no convolution of an image in groups that keep their size");
            if (group > 1 && (VectorLanes() % group != 0 || window.kernel_shape[1] != 3))
              return Refuse("its groups do not divide a vector, or its window is not 3 wide");
            if (m.root().operand(kResidual)) return Refuse("it has a residual");
            const int64_t taps = window.kernel_shape[1];
            if (taps == 1 || taps % 2 == 0 || std::ranges::max(window.kernel_shape) > kMaxTaps)
              return Refuse("its window is not 3, 5 or 7 wide and at most 7 high");
            if (window.strides[1] > (window.dilations[1] == 1 ? 2 : 1)) return Refuse("its stride is too long");
            if (std::max(window.pads[1], window.pads[3]) > window.extent(1) / 2)
              return Refuse("it pads by more than half a window");
            if (!IsAllFinite(m.constant(weights))) return Refuse("its padding must meet weights that are not finite");
            return b.Add(DepthwiseBlock{op}, m.root().CopyOperands(kProjectionBias + 1));
          }};
}

Rule FuseExpansion() {
  const Pattern image = Any(), expansion = Pointwise(image).UsedOnce(), block = Open(Op<DepthwiseBlock>(expansion));
  return {"fuse-expansion", "The 1x1 convolution before a depthwise one makes a few rows at a time for it.", block,
          [=](const Match& m, Builder& b) -> Rewrite {
            Values operands = m.root().CopyOperands(kProjectionBias + 1);
            if (operands[kExpansionWeights]) return Refuse("it has an expansion");
            if (m.node(expansion).operand(kResidual)) return Refuse("the expansion has a residual");
            operands[kInput] = m[image];
            operands[kExpansionWeights] = m.node(expansion).operand(kWeights);
            operands[kExpansionBias] = m.node(expansion).operand(kBias);
            DepthwiseBlock op = m.attrs<DepthwiseBlock>(block);
            op.expansion = m.attrs<FusedConv>(expansion).activation;
            return b.Add(op, std::move(operands));
          }};
}

Rule FuseProjection(int threads) {
  const Pattern block = Open(Op<DepthwiseBlock>()).UsedOnce(), projection = Pointwise(block);
  return {"fuse-projection", "The 1x1 convolution after a depthwise one takes a few rows at a time from it.",
          projection, [=](const Match& m, Builder& b) -> Rewrite {
            if (!HasRowsForEach(m.node(block), threads)) return Refuse("it has too few rows for the threads");
            Values operands = m.node(block).CopyOperands(kProjectionBias + 1);
            operands[kProjectionWeights] = m.root().operand(kWeights);
            operands[kProjectionBias] = m.root().operand(kBias);
            operands[kResidual] = m.root().operand(kResidual);
            DepthwiseBlock op = m.attrs<DepthwiseBlock>(block);
            op.projection = m.attrs<FusedConv>(projection).activation;
            return b.Add(op, std::move(operands));
          }};
}

// A rule replaces one node, so the block first gains its second result, and then the pooling gives way to that.
Rules FuseMeans() {
  const std::string name = "fuse-channel-means";
  const std::string description = "A depthwise convolution sums its channels for the global pooling after it.";
  const Pattern block = Op<DepthwiseBlock>();
  const auto add_means = [](const Match& m, Builder& b) -> Rewrite {
    const auto averages = [](const Use& use) { return AveragesPixels(use.user()); };
    if (std::ranges::none_of(m.root().result()->uses(), averages)) return Refuse("nothing averages its pixels");
    return b.AddNode({m.root().op(), m.root().CopyOperands(kProjectionBias + 1), 2}).front();
  };
  const auto read_means = [=](const Match& m, Builder& b) -> Rewrite {
    if (m.node(block).num_results() == 1 || !AveragesPixels(m.root())) return Refuse("the block lacks these means");
    Value* means = m.node(block).result(1);
    return m.root().result()->type().rank() == 4 ? means : b.Add(ops::Squeeze{}, means, b.Ints({2, 3}));
  };
  return {{name, description, Open(block), add_means},
          {name, description, Op<ops::GlobalAveragePool, ops::ReduceMean>(block), read_means}};
}

}  // namespace

void DepthwiseBlock::Fields(FieldVisitor& f) {
  depthwise.Fields(f);
  expansion.Fields(f, "expansion");
  projection.Fields(f, "projection");
}

absl::Status DepthwiseBlock::Infer(InferContext& c) const {
  Dims dims = c.dims(kInput);
  if (c.has(kExpansionWeights)) dims[1] = c.dims(kExpansionWeights)[0];
  const Type expanded{c.dtype(kInput), dims};
  InferContext middle({{&expanded}, {&c.type(kWeights)}}, 1);
  ABSL_RETURN_IF_ERROR(depthwise.Infer(middle));
  dims = middle.results()[0].dims();
  if (c.has(kProjectionWeights)) dims[1] = c.dims(kProjectionWeights)[0];
  return c.YieldAll({Type{expanded.dtype, dims}, Type{expanded.dtype, Dims{dims[0], dims[1], 1, 1}}});
}

void DepthwiseBlock::Cost(CostContext& c) const {
  for (const int weights : {int{kExpansionWeights}, int{kWeights}, int{kProjectionWeights}}) {
    if (!c.operands().has(weights)) continue;
    Dims pixels = weights == kExpansionWeights ? c.dims(kInput) : c.result_dims();
    pixels[1] = 1;
    c.AddProducts(std::move(pixels), c.dims(weights));
  }
}

absl::StatusOr<Values> DepthwiseBlock::Decompose(const Node& node, Builder& b) const {
  ops::Conv pointwise{{.kernel_shape = {1, 1}}};
  pointwise.window.FillDefaults(2);
  Value* image = node.operand(kInput);
  if (Value* weights = node.operand(kExpansionWeights))
    image = b.Add(FusedConv{pointwise, expansion}, image, weights, node.operand(kExpansionBias));
  image = b.Add(depthwise, image, node.operand(kWeights), node.operand(kBias));
  if (Value* weights = node.operand(kProjectionWeights))
    image =
        b.Add(FusedConv{pointwise, projection}, image, weights, node.operand(kProjectionBias), node.operand(kResidual));
  return node.num_results() == 1 ? Values{image} : Values{image, b.Add(ops::GlobalAveragePool{}, image)};
}

Rules DepthwiseBlockRules(int threads) {
  Rules rules = {SelectDepthwise(), FuseExpansion(), FuseProjection(threads)};
  std::ranges::move(FuseMeans(), std::back_inserter(rules));
  return rules;
}

}  // namespace graphopt::onednn
