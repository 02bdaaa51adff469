// Convolutions along one axis, as of sound, and their transposes. With channels last, a window is a few runs of the
// signal, which the panel kernel reads in place. Nothing is generated or packed for a length.
#include <algorithm>

#include "backends/onednn/conv/convolution.h"
#include "backends/onednn/conv/plain_conv.h"
#include "backends/onednn/matmul/matrix_product.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/in_place.h"
#include "ir/support/pages.h"

namespace graphopt::onednn {
namespace {

int64_t GroupsOf(const Node& node) {
  return node.Is<FusedConv>() ? node.As<FusedConv>()->conv.group : node.As<ops::ConvTranspose>()->group;
}

ops::Windowing SignalWindow(const Node& node) {
  return node.Is<FusedConv>() ? node.As<FusedConv>()->conv.window : WindowOfTranspose(node);
}

// The samples of a result that use the same weights. A convolution has one phase, and a transposed one as many as its
// stride. Row r of a phase is sample `first_sample + r * phases` of the result, and its tap t reads sample
// `origin + r * stride + t * dilation` of the signal.
struct Phase {
  int64_t first_sample;
  int64_t origin;
  // Positions along the last axis of the weights.
  Sizes taps;
  // In the packed weights, the taps of the phases before it.
  int64_t taps_before = 0;
};

class SignalConv {
 public:
  SignalConv(const Node& node, const CompileContext& context)
      : is_transposed_(!node.Is<FusedConv>()),
        is_depthwise_(GroupsOf(node) > 1),
        has_bias_(node.operand(kBias) != nullptr),
        has_residual_(node.operand(kResidual) != nullptr),
        signals_(SizesOf(node.result())[0]),
        inputs_(SizesOf(node.operand(kInput))[1]),
        outputs_(SizesOf(node.result())[1]),
        signal_length_(SizesOf(node.operand(kInput))[2]),
        result_length_(SizesOf(node.result())[2]),
        depth_(is_depthwise_ ? 1 : inputs_),
        width_(is_depthwise_ ? outputs_ : PanelColumns()),
        panels_(CeilDiv(outputs_, width_)),
        epilogue_(is_transposed_ ? Epilogue() : context.EpilogueOf(node.As<FusedConv>()->activation)) {
    FindPhases(SignalWindow(node));
    const Tensor& weights = *node.operand(kWeights)->constant();
    const std::string form = FormOf("signal", {is_transposed_, is_depthwise_, std::ssize(phases_), width_});
    packed_ = context.weights.Get(weights, form, [&] { return Pack(weights); });
    const int64_t rows = CeilDiv(result_length_, std::ssize(phases_));
    threads_ = ThreadsForProduct(signals_ * rows * weights.num_elements() * (is_depthwise_ ? 8 : 1),
                                 weights.num_elements(), context.threads);
    // Threads get equal numbers of blocks, unless there are panels enough to share out.
    const int64_t blocks = CeilDiv(rows, std::max(kBlockFloats / inputs_, kLeastBlock));
    block_ = RoundUp(CeilDiv(rows, blocks > 1 || panels_ < threads_ ? RoundUp(blocks, threads_) : 1), kPanelRows);
    blocks_ = CeilDiv(rows, block_);
  }

  absl::Status operator()(const Buffers& buffers) const {
    const int64_t parts = std::ssize(phases_) * panels_;
    ParallelFor(threads_, signals_ * blocks_ * parts, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t block = task / parts, part = task % parts;
        ComputeBlock(buffers, block / blocks_, block % blocks_ * block_, phases_[part / panels_], part % panels_);
      }
    });
    return absl::OkStatus();
  }

 private:
  // The samples of a block stay in the second-level cache while all panels pass, and are enough to pay for each.
  static constexpr int64_t kBlockFloats = int64_t{16} << 10U;
  static constexpr int64_t kLeastBlock = 256;

  void FindPhases(const ops::Windowing& window) {
    const int64_t size = window.kernel_shape[0], stride = window.strides[0], pad = window.pads[0];
    if (!is_transposed_) {
      stride_ = stride;
      dilation_ = window.dilations[0];
      phases_.push_back({0, -pad});
      for (int64_t tap = 0; tap < size; ++tap) phases_[0].taps.push_back(tap);
      return;
    }
    // Sample i of the signal goes through weight k to sample i * stride + k - pad, so later samples meet earlier
    // weights.
    for (int64_t least = 0, taps_before = 0; least < stride; ++least) {
      Phase& phase = phases_.emplace_back(((least - pad) % stride + stride) % stride);
      for (int64_t tap = least; tap < size; tap += stride) phase.taps.insert(phase.taps.begin(), tap);
      phase.origin = (phase.first_sample + pad - least) / stride - (std::ssize(phase.taps) - 1);
      phase.taps_before = std::exchange(taps_before, taps_before + std::ssize(phase.taps));
    }
  }

  int64_t ColumnsOf(int64_t panel) const { return std::min(width_, outputs_ - panel * width_); }
  int64_t Padded(int64_t columns) const { return is_depthwise_ ? columns : RoundUp(columns, lanes_); }

  // The weights are packed by phase, then by panel, then by tap.
  int64_t PlaceOf(const Phase& phase, int64_t panel, int64_t tap) const {
    return depth_ * (phase.taps_before * Padded(outputs_) + panel * width_ * std::ssize(phase.taps) +
                     tap * Padded(ColumnsOf(panel)));
  }

  Tensor Pack(const Tensor& weights) const {
    const int64_t size = weights.size(2);
    Tensor packed = AllocateAligned(DType::kFloat32, {size, depth_, Padded(outputs_)});
    const auto* source = static_cast<const float*>(weights.data());
    const int64_t row_stride = is_transposed_ ? outputs_ * size : size;
    const int64_t column_stride = is_transposed_ ? size : depth_ * size;
    for (const Phase& phase : phases_) {
      for (int64_t panel = 0; panel < panels_; ++panel) {
        for (int64_t tap = 0; tap < std::ssize(phase.taps); ++tap) {
          const float* from = source + panel * width_ * column_stride + phase.taps[tap];
          float* to = packed.mutable_values<float>().data() + PlaceOf(phase, panel, tap);
          if (!is_depthwise_) PackPanel(from, row_stride, column_stride, depth_, ColumnsOf(panel), 1, to);
          for (int64_t channel = 0; is_depthwise_ && channel < outputs_; ++channel) to[channel] = from[channel * size];
        }
      }
    }
    return packed;
  }

  // Near the ends, some taps lie outside the signal. Each run of rows that has the same taps within is one product.
  void ComputeBlock(const Buffers& buffers, int64_t signal, int64_t first_row, const Phase& phase,
                    int64_t panel) const {
    const int64_t phases = std::ssize(phases_), taps = std::ssize(phase.taps), column = panel * width_;
    const auto steps_to = [](int64_t distance, int64_t step) { return CeilDiv(std::max<int64_t>(distance, 0), step); };
    const int64_t end_row = std::min(first_row + block_, steps_to(result_length_ - phase.first_sample, phases));
    const auto* weights = static_cast<const float*>(packed_.data());
    for (int64_t row = first_row, rows = 0; row < end_row; row += rows) {
      const int64_t start = phase.origin + row * stride_;
      const int64_t first = std::min(steps_to(-start, dilation_), taps);
      const int64_t end = std::min(steps_to(signal_length_ - start, dilation_), taps);
      // Until a further tap enters the signal, or the last one leaves it.
      rows = end_row - row;
      if (first > 0) rows = std::min(rows, steps_to(-start - (first - 1) * dilation_, stride_));
      if (end > 0) rows = std::min(rows, steps_to(signal_length_ - start - (end - 1) * dilation_, stride_));

      const int64_t sample = first < end ? signal * signal_length_ + start + first * dilation_ : 0;
      const int64_t place = (signal * result_length_ + phase.first_sample + row * phases) * outputs_ + column;
      PanelProduct product{.rows = rows,
                           .columns = ColumnsOf(panel),
                           .depth = depth_,
                           .left = buffers.operand(kInput) + sample * inputs_,
                           .left_stride = stride_ * inputs_,
                           .panel = weights + PlaceOf(phase, panel, first),
                           .result = buffers.result() + place,
                           .result_stride = phases * outputs_,
                           .bias = has_bias_ ? buffers.operand(kBias) + column : nullptr,
                           .addend = has_residual_ ? buffers.operand(kResidual) + place : nullptr,
                           .epilogue = &epilogue_,
                           .next_panel = rows > kPanelRows ? weights + PlaceOf(phase, panel, taps) : nullptr,
                           .taps = end - first,
                           .tap_step = dilation_ * inputs_};
      // Taps that lie side by side are one longer run.
      if (!is_depthwise_ && dilation_ == 1) product.depth *= std::exchange(product.taps, 1);
      is_depthwise_ ? MultiplyChannels(product) : MultiplyPanel(product);
    }
  }

  bool is_transposed_;
  bool is_depthwise_;
  bool has_bias_;
  bool has_residual_;
  int64_t signals_;
  // Channels.
  int64_t inputs_;
  int64_t outputs_;
  int64_t signal_length_;
  int64_t result_length_;
  // The rows of a panel for one tap, and the most columns that it has.
  int64_t depth_;
  int64_t width_;
  int64_t panels_;
  Epilogue epilogue_;
  int64_t lanes_ = VectorLanes();
  int64_t stride_ = 1;
  int64_t dilation_ = 1;
  std::vector<Phase> phases_;
  Tensor packed_;
  int threads_ = 1;
  int64_t block_ = 0;
  int64_t blocks_ = 0;
};

}  // namespace

absl::Status SuitsSignalConv(const Node& node) {
  const ops::Windowing window = SignalWindow(node);
  if (window.rank() != 1) return Unsupported("it slides along more than one axis");
  if (!node.operand(kWeights)->constant()) return Unsupported("the weights are not constant");
  const int64_t groups = GroupsOf(node);
  const bool is_depthwise = node.operand(kWeights)->type().dim(1) == 1 && node.result()->type().dim(1) == groups;
  if (groups > 1 && !(is_depthwise && node.Is<FusedConv>())) return Unsupported("it has groups");
  if (!node.Is<FusedConv>() && window.dilations[0] > 1) return Unsupported("it is transposed and dilated");
  if (!node.Is<FusedConv>() && window.strides[0] > window.kernel_shape[0]) return Unsupported("its windows leave gaps");
  return absl::OkStatus();
}

Kernel CompileSignalConv(const Node& node, const CompileContext& context) {
  Kernel kernel{.implementation = "signal", .run = SignalConv(node, context), .unread = {kWeights}};
  if (node.operand(kResidual)) kernel.may_overwrite = {kResidual};
  return kernel;
}

}  // namespace graphopt::onednn
