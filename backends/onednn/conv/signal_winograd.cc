// Convolutions along one axis by Winograd's F(4, 3), with about half of the multiplications. A window is cut into
// pieces of three taps, whose patches lie side by side along the depth of each point's product. With dilation, the
// samples of a tile lie that far apart. As for images, a tile that meets a huge value is summed plainly instead.
#include <algorithm>
#include <cmath>

#include "backends/onednn/claims.h"
#include "backends/onednn/conv/convolution.h"
#include "backends/onednn/conv/plain_conv.h"
#include "backends/onednn/conv/winograd_tiling.h"
#include "backends/onednn/matmul/matrix_product.h"
#include "backends/onednn/simd/panel.h"
#include "ir/support/pages.h"
#include "ir/types/finite.h"

namespace graphopt::onednn {
namespace {

// With fewer samples, reading twice the weights costs more than the products save.
constexpr int64_t kFewestSamples = 32 * kLineSamples;

class SignalWinograd {
 public:
  SignalWinograd(const Node& node, const CompileContext& context)
      : window_(node.As<FusedConv>()->conv.window),
        signal_(SizesOf(node.operand(kInput))),
        result_(SizesOf(node.result())),
        plain_(node, context),
        epilogue_(context.EpilogueOf(node.As<FusedConv>()->activation)),
        has_bias_(node.operand(kBias) != nullptr),
        has_residual_(node.operand(kResidual) != nullptr),
        zeros_(signal_[1]) {
    const Tensor& weights = *node.operand(kWeights)->constant();
    packed_ = context.weights.Get(weights, FormOf("signal winograd", {width_}), [&] { return Pack(weights); });
    threads_ = ThreadsForProduct(result_[0] * result_[2] * weights.num_elements() / 2, 0, context.threads);
    const int64_t most = std::max(kBlockFloats / (kLinePoints * (row_ + width_)), kLeastBlock);
    blocks_ = CeilDiv(tiles_, most);
    if (result_[0] * panels_ % threads_ != 0) blocks_ = std::min(RoundUp(blocks_, threads_), tiles_);
    block_ = std::min(RoundUp(CeilDiv(tiles_, blocks_), kPanelRows), tiles_);
    blocks_ = CeilDiv(tiles_, block_);
  }

  int64_t scratch_bytes() const { return threads_ * FloatsPerThread() * int64_t{sizeof(float)}; }

  absl::Status operator()(const Buffers& buffers) const {
    ParallelTasks(threads_, result_[0] * blocks_ * panels_, panels_, [&](int64_t task, int thread, bool starts_block) {
      const Points patches{static_cast<float*>(buffers.scratch) + thread * FloatsPerThread(),
                           block_ * row_ + kPointSkew};
      const Points products{patches[kLinePoints], block_ * width_ + kPointSkew};
      const int64_t signal = task / panels_ / blocks_, first = task / panels_ % blocks_ * block_,
                    panel = task % panels_;
      const TileBlock block{first, std::min(block_, tiles_ - first)};
      if (starts_block) TransformPatches(SignalAt(buffers, signal), block, patches);
      FetchQueue fetches = Fetches(buffers, signal, block, panel);
      Multiply(patches, block.count, panel, products, fetches);
      TransformProducts(products, signal, block, panel, buffers);
    });
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kPieceTaps = 3;
  // The points of a block stay in the second-level cache, and are enough to pay for reading the weights.
  static constexpr int64_t kBlockFloats = int64_t{48} << 10U;
  static constexpr int64_t kLeastBlock = 6 * kPanelRows;

  int64_t FloatsPerThread() const { return kLinePoints * (block_ * (row_ + width_) + 2 * kPointSkew); }
  int64_t ColumnsOf(int64_t panel) const { return std::min(width_, result_[1] - panel * width_); }
  int64_t PlaceOf(int64_t panel) const { return panel * width_ * kLinePoints * depth_; }
  int64_t FirstSample(int64_t tile) const { return tile / dilation_ * span_ + tile % dilation_; }
  const float* SignalAt(const Buffers& buffers, int64_t signal) const {
    return buffers.operand(kInput) + signal * signal_[2] * signal_[1];
  }

  // A last piece of one tap has it in the middle. The first point is a piece's first tap alone and the last point its
  // last, so those two products end sooner where the last piece lacks that tap.
  int64_t FirstTap(int64_t piece) const { return piece * kPieceTaps - (piece * kPieceTaps + 1 == taps_ ? 1 : 0); }
  int64_t DepthOf(int64_t point) const {
    const int64_t rest = taps_ % kPieceTaps;
    return (point == 0 && rest == 1) || (point == kLinePoints - 1 && rest != 0) ? depth_ - signal_[1] : depth_;
  }

  // By panel, then by point, then by piece.
  Tensor Pack(const Tensor& weights) const {
    Tensor packed = AllocateAligned(DType::kFloat32, {RoundUp(result_[1], lanes_), kLinePoints, depth_});
    const int64_t inputs = signal_[1];
    for (int64_t part = 0; part < panels_ * pieces_; ++part) {
      const int64_t panel = part / pieces_, piece = part % pieces_, padded = RoundUp(ColumnsOf(panel), lanes_);
      std::vector<float> taps(kPieceTaps * inputs * padded);
      for (int64_t tap = piece * kPieceTaps; tap < std::min((piece + 1) * kPieceTaps, taps_); ++tap) {
        PackPanel(weights.bytes().data() + (panel * width_ * inputs * taps_ + tap) * sizeof(float), taps_,
                  inputs * taps_, inputs, ColumnsOf(panel), 1, &taps[(tap - FirstTap(piece)) * inputs * padded]);
      }
      const Points points{packed.mutable_values<float>().data() + PlaceOf(panel), depth_ * padded};
      TransformLineKernel(taps.data(), inputs * padded, inputs * padded, points + piece * inputs * padded);
    }
    return packed;
  }

  void TransformPatches(const float* signal, const TileBlock& block, const Points& patches) const {
    for (int64_t i = 0; i < block.count; ++i) {
      const int64_t start = FirstSample(block.first + i) - window_.pads[0];
      for (int64_t piece = 0; piece < pieces_; ++piece) {
        TransformLinePatch(signal, {signal_[2], signal_[1], start + FirstTap(piece) * dilation_, dilation_, signal_[1]},
                           zeros_.data(), patches + i * row_ + piece * signal_[1]);
      }
    }
  }

  // What the transforms touch next: about where the block's results lie, and the samples that the next block adds.
  FetchQueue Fetches(const Buffers& buffers, int64_t signal, const TileBlock& block, int64_t panel) const {
    FetchQueue fetches;
    const auto add = [&](const float* signals, const Sizes& sizes, int64_t first) {
      first = std::clamp<int64_t>(first, 0, sizes[2]);
      fetches.Add(signals + (signal * sizes[2] + first) * sizes[1],
                  std::min(block.count * kLineSamples, sizes[2] - first) * sizes[1]);
    };
    const int64_t first = block.first * kLineSamples;
    if (panel == 0) add(buffers.result(), result_, first);
    if (panel == 0 && has_residual_) add(buffers.operand(kResidual), result_, first);
    if (panel == panels_ - 1)
      add(buffers.operand(kInput), signal_, first + block.count * kLineSamples + window_.extent(0) - window_.pads[0]);
    fetches.SpreadOver(kLinePoints * CeilDiv(block.count, kPanelRows));
    return fetches;
  }

  void Multiply(const Points& patches, int64_t count, int64_t panel, const Points& products,
                FetchQueue& fetches) const {
    const int64_t columns = RoundUp(ColumnsOf(panel), lanes_);
    const auto* all_weights = static_cast<const float*>(packed_.data());
    for (int64_t point = 0; point < kLinePoints; ++point) {
      const float* weights = all_weights + PlaceOf(panel) + point * depth_ * columns;
      const bool is_last = panel == panels_ - 1 && point == kLinePoints - 1;
      MultiplyPanel({.rows = count,
                     .columns = columns,
                     .depth = DepthOf(point),
                     .left = patches[point],
                     .left_stride = row_,
                     .panel = weights,
                     .result = products[point],
                     .result_stride = width_,
                     .next_panel = is_last ? all_weights : weights + depth_ * columns,
                     .fetches = &fetches});
    }
  }

  // The points of a tile together depend on each channel of each of its samples, in any one column.
  static bool IsTame(const Points& tile) {
    float sum = 0;
    for (int64_t point = 0; point < kLinePoints; ++point) sum += std::abs(*tile[point]);
    return sum < kHugePoint;
  }

  void TransformProducts(const Points& products, int64_t signal, const TileBlock& block, int64_t panel,
                         const Buffers& buffers) const {
    const int64_t channel = panel * width_, place = signal * result_[2] * result_[1] + channel;
    for (int64_t i = 0; i < block.count; ++i) {
      const Samples tile{result_[2], result_[1], FirstSample(block.first + i), dilation_, ColumnsOf(panel)};
      if (IsTame(products + i * width_)) {
        TransformLineTile(products + i * width_, has_bias_ ? buffers.operand(kBias) + channel : nullptr,
                          has_residual_ ? buffers.operand(kResidual) + place : nullptr, epilogue_, tile,
                          buffers.result() + place);
        continue;
      }
      for (int64_t sample = tile.first; sample < std::min(tile.first + span_, tile.length); sample += dilation_)
        plain_.Compute(buffers, signal * tile.length + sample, channel, tile.channels);
    }
  }

  ops::Windowing window_;
  Sizes signal_;
  Sizes result_;
  PlainConv plain_;
  Epilogue epilogue_;
  bool has_bias_;
  bool has_residual_;
  std::vector<float> zeros_;
  int64_t lanes_ = VectorLanes();
  int64_t width_ = std::min(PanelColumns(), RoundUp(result_[1], lanes_));
  int64_t panels_ = CeilDiv(result_[1], width_);
  int64_t taps_ = window_.kernel_shape[0];
  int64_t pieces_ = CeilDiv(taps_, kPieceTaps);
  int64_t depth_ = pieces_ * signal_[1];
  int64_t row_ = RoundUp(depth_, lanes_);
  // That many interleaved tiles cover a span of samples.
  int64_t dilation_ = window_.dilations[0];
  int64_t span_ = kLineSamples * dilation_;
  // Of each signal.
  int64_t tiles_ = result_[2] / span_ * dilation_ + std::min(result_[2] % span_, dilation_);
  int64_t blocks_ = 0;
  int64_t block_ = 0;
  Tensor packed_;
  int threads_ = 1;
};

// Where the dilation nears the length, most samples of a tile lie beyond the result.
bool FillsLineTiles(const Node& node, int64_t length) {
  return length >= std::max(kFewestSamples, 4 * kLineSamples * node.As<FusedConv>()->conv.window.dilations[0]);
}

}  // namespace

absl::Status SuitsSignalWinograd(const Node& node) {
  // With fewer vectors of channels, the transforms cost what the products save.
  constexpr int64_t kFewestVectors = 3;
  // A length that changes may have them packed for both kernels.
  constexpr int64_t kMostWeightsPackedTwice = int64_t{256} << 10U;
  const ops::Conv& conv = node.As<FusedConv>()->conv;
  const Tensor* weights = node.operand(kWeights)->constant();
  if (conv.group != 1 || conv.window.strides != Sizes{1} || conv.window.kernel_shape[0] < 3)
    return Unsupported("it is no dense convolution along one axis, of stride 1 and 3 or more taps");
  if (!weights) return Unsupported("the weights are not constant");
  if (std::min(weights->size(0), weights->size(1)) < kFewestVectors * VectorLanes())
    return Unsupported("it has few channels");
  const Dim length = node.result()->type().dim(2);
  if (length.is_static() && !FillsLineTiles(node, length.value())) return Unsupported("it is short");
  if (!length.is_static() && weights->num_elements() > kMostWeightsPackedTwice)
    return Unsupported("it may be short, and its weights are large");
  return IsAllFinite(*weights) ? absl::OkStatus() : Unsupported("its weights are not finite");
}

Kernel CompileSignalWinograd(const Node& node, const CompileContext& context) {
  if (!FillsLineTiles(node, SizesOf(node.result())[2])) return CompileSignalConv(node, context);
  const SignalWinograd conv(node, context);
  Kernel kernel{
      .implementation = "signal, winograd 4", .run = conv, .scratch_bytes = conv.scratch_bytes(), .unread = {kWeights}};
  if (node.operand(kResidual)) kernel.may_overwrite = {kResidual};
  return kernel;
}

}  // namespace graphopt::onednn
