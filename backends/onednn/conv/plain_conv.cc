#include "backends/onednn/conv/plain_conv.h"

#include <algorithm>
#include <cmath>

#include "absl/cleanup/cleanup.h"
#include "backends/onednn/elementwise/epilogue.h"
#include "backends/onednn/movement/spaced_pixels.h"
#include "backends/onednn/training/training_ops.h"
#include "ir/types/finite.h"
#include "ir/types/spill.h"

namespace graphopt::onednn {
namespace {

PlainWindows WindowsOf(const Node& node) {
  const bool is_transposed = node.Is<ops::ConvTranspose>();
  return {is_transposed ? WindowOfTranspose(node) : node.As<FusedConv>()->conv.window, SizesOf(node.operand(kInput)),
          SizesOf(node.result()), is_transposed};
}

class WeightGradRepair {
 public:
  WeightGradRepair(const Node& node, const ops::Conv& conv)
      : windows_(conv.window, SizesOf(node.operand(0)), SizesOf(node.operand(1)), /*is_transposed=*/false),
        outputs_(SizesOf(node.result())[0]),
        inputs_(SizesOf(node.result())[1]),
        groups_(conv.group),
        pixels_(CountOf(node.operand(1)) / outputs_) {}

  void Run(const Buffers& buffers, int threads) const {
    const int64_t filter = inputs_ * windows_.taps();
    ParallelFor(ThreadsFor(outputs_ * filter * int64_t{sizeof(float)}, threads), outputs_,
                [&](int64_t begin, int64_t end, int) {
                  for (int64_t output = begin; output < end; ++output) {
                    if (!AreFinite(buffers.result() + output * filter, filter))
                      Sum(buffers, output, buffers.result() + output * filter);
                  }
                });
  }

 private:
  // The sums of a few channels at a time lie on the stack.
  static constexpr int64_t kChannels = 64;

  void Sum(const Buffers& buffers, int64_t output, float* filter) const {
    static constexpr float kPadding[kChannels] = {};
    const float* image = buffers.operand(0) + output / (outputs_ / groups_) * inputs_;
    for (int64_t first = 0; first < inputs_; first += kChannels) {
      const int64_t count = std::min(kChannels, inputs_ - first);
      for (int64_t tap = 0; tap < windows_.taps(); ++tap) {
        double sums[kChannels] = {};
        const auto is_settled = [&] {
          return std::all_of(sums, sums + count, [](double sum) { return std::isnan(sum); });
        };
        for (int64_t pixel = 0; pixel < pixels_ && !is_settled(); ++pixel) {
          const int64_t source = windows_.Source(pixel, tap);
          const float* values = source < 0 ? kPadding : image + source * inputs_ * groups_ + first;
          const double gradient = buffers.operand(1)[pixel * outputs_ + output];
          for (int64_t i = 0; i < count; ++i) sums[i] += gradient * values[i];
        }
        for (int64_t i = 0; i < count; ++i) filter[(first + i) * windows_.taps() + tap] = static_cast<float>(sums[i]);
      }
    }
  }

  PlainWindows windows_;
  int64_t outputs_;
  // Of one group.
  int64_t inputs_;
  int64_t groups_;
  int64_t pixels_;
};

}  // namespace

ops::Windowing WindowOfTranspose(const Node& node) {
  const ops::ConvTranspose& op = *node.As<ops::ConvTranspose>();
  const Sizes image = TypicalSizes(node.operand(0));
  ops::Windowing window = op.window;
  window.pads = op.ResolvePads({image.begin() + 2, image.end()});
  return window;
}

PlainWindows::PlainWindows(ops::Windowing window, Sizes image, Sizes result, bool is_transposed)
    : window_(std::move(window)), image_(std::move(image)), result_(std::move(result)), is_transposed_(is_transposed) {
  for (const int64_t size : window_.kernel_shape) taps_ *= size;
}

int64_t PlainWindows::Source(int64_t pixel, int64_t tap) const {
  int64_t source = 0;
  int64_t step = 1;
  for (int axis = window_.rank() - 1; axis >= 0; --axis) {
    const int64_t reach = tap % window_.kernel_shape[axis] * window_.dilations[axis] - window_.pads[axis];
    const int64_t place = pixel % result_[axis + 2], stride = window_.strides[axis];
    const int64_t at = is_transposed_ ? (place - reach) / stride : place * stride + reach;
    if (at < 0 || at >= image_[axis + 2] || (is_transposed_ && at * stride + reach != place)) return -1;
    source += at * step;
    step *= image_[axis + 2];
    pixel /= result_[axis + 2];
    tap /= window_.kernel_shape[axis];
  }
  return source + pixel * step;
}

PlainConv::PlainConv(const Node& node, const CompileContext& context)
    : is_transposed_(!node.Is<FusedConv>()),
      windows_(WindowsOf(node)),
      epilogue_(context.EpilogueOf(is_transposed_ ? Activation{} : node.As<FusedConv>()->activation)),
      groups_(is_transposed_ ? node.As<ops::ConvTranspose>()->group : node.As<FusedConv>()->conv.group),
      inputs_(SizesOf(node.operand(kInput))[1] / groups_),
      outputs_(SizesOf(node.result())[1] / groups_),
      pixel_stride_(PixelStride(node.result())),
      has_bias_(node.operand(kBias) != nullptr),
      has_residual_(node.operand(kResidual) != nullptr),
      output_stride_(inputs_ * windows_.taps()),
      input_stride_(windows_.taps()) {
  const Value* weights = node.operand(kWeights);
  if (weights->constant()) constant_weights_ = *weights->constant();
  if (is_transposed_) output_stride_ = windows_.taps(), input_stride_ = outputs_ * windows_.taps();
  // The only other layout that a kernel asks for has the channels last.
  if (!weights->layout().empty()) input_stride_ = 1, tap_stride_ = inputs_;
}

void PlainConv::Compute(const Buffers& buffers, int64_t pixel, int64_t first, int64_t count) const {
  const float* weights = constant_weights_ ? constant_weights_->values<float>().data() : buffers.operand(kWeights);
  const int64_t place = pixel * pixel_stride_;
  for (int64_t output = first; output < first + count; ++output) {
    const int64_t group = output / outputs_;
    const float* filter = weights + group * outputs_ * inputs_ * windows_.taps() + output % outputs_ * output_stride_;
    double sum = has_bias_ ? buffers.operand(kBias)[output] : 0;
    for (int64_t tap = 0; tap < windows_.taps() && !std::isnan(sum); ++tap) {
      const int64_t source = windows_.Source(pixel, tap);
      if (source < 0 && is_transposed_) continue;
      const float* factors = filter + tap * tap_stride_;
      const int64_t start = (source * groups_ + group) * inputs_;
      for (int64_t i = 0; i < inputs_ && !std::isnan(sum); ++i) {
        sum += (source < 0 ? 0.0 : buffers.operand(kInput)[start + i]) * factors[i * input_stride_];
      }
    }
    if (has_residual_) sum += buffers.operand(kResidual)[place + output];
    buffers.result()[place + output] = static_cast<float>(sum);
  }
  epilogue_.Apply(buffers.result() + place + first, 0, 1, count);
}

Kernel GuardingWeights(Kernel fast, const Node& node, const CompileContext& context) {
  if (node.Is<FusedConv>() && std::ranges::max(node.As<FusedConv>()->conv.window.pads) == 0) return fast;
  const Tensor* constant = node.operand(kWeights)->constant();
  const auto is_finite = [&] {
    const absl::Cleanup release = [&] { ReleasePages(*constant); };
    return IsAllFinite(*constant);
  };
  if (constant && *context.weights.Once("is finite", is_finite)) return fast;
  const int64_t channels = SizesOf(node.result())[1];
  fast.run = [run = std::move(fast.run), plain = PlainConv(node, context), threads = context.threads, channels,
              pixels = CountOf(node.result()) / channels, is_constant = constant != nullptr,
              weights = CountOf(node.operand(kWeights))](const Buffers& buffers) {
    if (!is_constant && AreFinite(buffers.operand(kWeights), weights)) return run(buffers);
    ParallelFor(threads, pixels, [&](int64_t begin, int64_t end, int) {
      for (int64_t pixel = begin; pixel < end; ++pixel) plain.Compute(buffers, pixel, 0, channels);
    });
    return absl::OkStatus();
  };
  return fast;
}

Kernel ResummingNonFinite(Kernel fast, const Node& node, const CompileContext& context) {
  fast.run = [run = std::move(fast.run), repair = WeightGradRepair(node, ConvOfWeightGrad(node)),
              threads = context.threads](const Buffers& buffers) -> absl::Status {
    ABSL_RETURN_IF_ERROR(run(buffers));
    repair.Run(buffers, threads);
    return absl::OkStatus();
  };
  return fast;
}

}  // namespace graphopt::onednn
