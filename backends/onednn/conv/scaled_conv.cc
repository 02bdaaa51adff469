#include "backends/onednn/conv/scaled_conv.h"

#include "backends/onednn/algorithms.h"
#include "backends/onednn/conv/conv_panels.h"
#include "backends/onednn/movement/spaced_pixels.h"
#include "backends/onednn/simd/conv/channels.h"
#include "graphopt/ir/ops/elementwise.h"

namespace graphopt::onednn {
namespace {

NodeLayouts ScaledConvLayouts(const Node& node) {
  const Layout layout = ChannelsLast(node.result()->type().rank());
  return {{layout, {}, {}, layout, layout}, {layout}};
}

// (x * s) @ w is x @ (s * w). A thread has a run of pixels, and scales the weights for each image that it comes to.
class ScaledMultiplier {
 public:
  ScaledMultiplier(const Node& node, const CompileContext& context)
      : weights_(node.operand(kWeights), context),
        epilogue_(context.EpilogueOf(node.As<ScaledConv>()->conv.activation)),
        has_bias_(node.operand(kBias) != nullptr),
        has_residual_(node.operand(kResidual) != nullptr),
        images_(SizesOf(node.result())[0]),
        pixels_(CountOf(node.result()) / images_ / weights_.channels()),
        result_stride_(PixelStride(node.result())),
        threads_(ThreadsForProduct(CountOf(node.result()) * weights_.depth(), 0, context.threads)) {}

  int64_t scratch_bytes() const { return threads_ * weight_floats_ * int64_t{sizeof(float)}; }

  absl::Status operator()(const Buffers& buffers) const {
    const int64_t depth = weights_.depth();
    ParallelFor(threads_, images_ * pixels_, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t row = begin, rows = 0; row < end; row += rows) {
        rows = std::min({pixels_ - row % pixels_, end - row, kBlockRows});
        for (int64_t panel = 0; panel < weights_.count(); ++panel) {
          const int64_t column = weights_.First(panel), place = row * result_stride_ + column;
          float* scaled = static_cast<float*>(buffers.scratch) + thread * weight_floats_ + column * depth;
          const bool scales = row == begin || row % pixels_ == 0, is_last = panel + 1 == weights_.count();
          if (scales) {
            ScalePanel(weights_.Data(panel), depth, weights_.PaddedColumns(panel),
                       buffers.operand(ScaledConv::kScales) + row / pixels_ * depth, scaled);
          }
          MultiplyPanel(
              {.rows = rows,
               .columns = weights_.Columns(panel),
               .depth = depth,
               .left = buffers.operand(kInput) + row * depth,
               .left_stride = depth,
               .panel = scaled,
               .result = buffers.result() + place,
               .result_stride = result_stride_,
               .bias = has_bias_ ? buffers.operand(kBias) + column : nullptr,
               .addend = has_residual_ ? buffers.operand(kResidual) + place : nullptr,
               .epilogue = &epilogue_,
               .next_panel =
                   is_last ? nullptr : (scales ? weights_.Data(panel + 1) : scaled + weights_.Columns(panel) * depth)});
        }
      }
    });
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kBlockRows = 16 * kPanelRows;

  ConvPanels weights_;
  Epilogue epilogue_;
  bool has_bias_;
  bool has_residual_;
  int64_t images_;
  int64_t pixels_;
  int64_t result_stride_;
  int threads_;
  int64_t weight_floats_ = RoundUp(weights_.channels(), VectorLanes()) * weights_.depth();
};

absl::StatusOr<Kernel> CompileScaledConv(const Node& node, const CompileContext& context) {
  const ScaledMultiplier multiplier(node, context);
  Kernel kernel{.implementation = "panels, scaled on each run",
                .run = multiplier,
                .scratch_bytes = multiplier.scratch_bytes(),
                .unread = {kWeights}};
  if (node.operand(kResidual)) kernel.may_overwrite = {kResidual};
  return kernel;
}

}  // namespace

absl::StatusOr<Values> ScaledConv::Decompose(const Node& node, Builder& b) const {
  Value* scaled = b.Add(ops::Mul{}, node.operand(kInput), node.operand(kScales));
  return Values{b.Add(conv, scaled, node.operand(kWeights), node.operand(kBias), node.operand(kResidual))};
}

Rule FuseChannelScales(int threads) {
  const Pattern image = Any(), scales = Any(), scaled = Op<ops::Mul>(image, scales).UsedOnce();
  const Pattern weights = Const(), conv = Op<FusedConv>(scaled, weights);
  return {"fuse-channel-scales",
          "The scales of an image's channels go into the smaller weights of the 1x1 convolution after them.", conv,
          [=](const Match& m, Builder& b) -> Rewrite {
            const FusedConv& op = m.attrs<FusedConv>(conv);
            if (!m.root().op().RunsOn<Panels>()) return Refuse("it does not run on the panel kernel");
            const Dims& dims = m.type(scaled).dims();
            Dims per_channel(dims.size(), 1);
            std::copy_n(dims.begin(), 2, per_channel.begin());
            if (m.type(image).dims() != dims || m.type(scales).dims() != per_channel)
              return Refuse("it is no image times a scale for each of its channels");
            const Sizes sizes = TypicalSizes(m[image]);
            const int64_t all_pixels = CountElements(sizes).value_or(0) / sizes[1];
            if (all_pixels / std::max<int64_t>(sizes[0], threads) < 2 * SizesOf(m[weights])[0])
              return Refuse("the weights are not much smaller than a thread's part of an image");
            return b.Add(ScaledConv{op}, m[image], m[weights], m.root().operand(kBias), m.root().operand(kResidual),
                         m[scales]);
          }};
}

KernelFamily ScaledConvKernels() {
  return {{Ops<ScaledConv>(), NeedsFloat, ScaledConvLayouts, CompileScaledConv, false, {}, SpacesPixels}};
}

}  // namespace graphopt::onednn
