#include "backends/onednn/scaled_conv.h"

#include "backends/onednn/algorithms.h"
#include "backends/onednn/matrix_product.h"
#include "backends/onednn/placement.h"
#include "backends/onednn/simd/channels.h"
#include "graphopt/ir/ops/elementwise.h"

namespace graphopt::onednn {
namespace {

NodeLayouts ScaledConvLayouts(const Node& node) {
  const Layout layout = ChannelsLast(node.result()->type().rank());
  return {{layout, {}, {}, layout, layout}, {layout}};
}

absl::StatusOr<Kernel> CompileScaledConv(const Node& node, const Target& target) {
  const Sizes image = SizesOf(node.operand(kInput));
  const int64_t channels = image[1], pixels = CountOf(node.operand(kInput)) / image[0] / channels;
  const auto scale = [=](const Buffers& buffers, const MatrixProduct::Block& block, float* to) {
    ScaleChannels(buffers.operand(kInput) + (block.batch * pixels + block.row) * channels + block.first, channels,
                  block.rows, block.depth, buffers.operand(ScaledConv::kScales) + block.batch * channels + block.first,
                  to);
  };
  return CompileMatrixProduct(node,
                              {.rows = pixels,
                               .columns = SizesOf(node.result())[1],
                               .depth = channels,
                               .right_row_stride = 1,
                               .right_column_stride = channels,
                               .result_stride = PixelStride(node.result()),
                               .batches = std::vector<MatrixProduct::Batch>(image[0]),
                               .activation = node.As<ScaledConv>()->conv.activation,
                               .make_left = scale},
                              target);
}

}  // namespace

absl::StatusOr<Values> ScaledConv::Decompose(const Node& node, Builder& b) const {
  Value* scaled = b.Add(ops::Mul{}, node.operand(kInput), node.operand(kScales));
  return Values{b.Add(conv, scaled, node.operand(kWeights), node.operand(kBias), node.operand(kResidual))};
}

Rule FuseChannelScales() {
  const Pattern image = Any(), scales = Any(), scaled = Op<ops::Mul>(image, scales).UsedOnce();
  const Pattern weights = Const(), conv = Op<FusedConv>(scaled, weights);
  return {"fuse-channel-scales", "A 1x1 convolution scales the channels of each image as it reads them.", conv,
          [=](const Match& m, Builder& b) -> Rewrite {
            const FusedConv& op = m.attrs<FusedConv>(conv);
            if (op.algorithm != kPanels) return Refuse("it does not run on the panel kernel");
            const Sizes sizes = SizesOf(m[scaled]);
            Sizes per_channel(sizes.size(), 1);
            std::copy_n(sizes.begin(), 2, per_channel.begin());
            if (SizesOf(m[image]) != sizes || SizesOf(m[scales]) != per_channel || sizes == per_channel)
              return Refuse("it is no image times a scale for each of its channels");
            return b.Add(ScaledConv{op}, m[image], m[weights], m.root().operand(kBias), m.root().operand(kResidual),
                         m[scales]);
          }};
}

Lowerings ScaledConvLowerings() { return {{Ops<ScaledConv>(), NeedsFloat, ScaledConvLayouts, CompileScaledConv}}; }

}  // namespace graphopt::onednn
