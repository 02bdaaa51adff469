// A ConvWeightGrad of any geometry on the panel kernel. For each tap, the transposed gradient is multiplied by the
// pixels that the tap has read.
#include <algorithm>
#include <array>

#include "backends/onednn/conv/convolution.h"
#include "backends/onednn/conv/plain_conv.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/panel.h"
#include "backends/onednn/training/training_ops.h"

namespace graphopt::onednn {
namespace {

class PanelWeightGrad {
 public:
  PanelWeightGrad(const Node& node, const ops::Conv& conv, int threads)
      : windows_(conv.window, SizesOf(node.operand(0)), SizesOf(node.operand(1)), /*is_transposed=*/false),
        groups_(conv.group),
        inputs_(SizesOf(node.result())[1]),
        outputs_(SizesOf(node.result())[0] / groups_),
        pixels_(CountOf(node.operand(1)) / (groups_ * outputs_)),
        has_bias_(node.num_results() > 1),
        threads_(threads) {}

  int64_t scratch_bytes() const { return threads_ * floats_per_thread() * int64_t{sizeof(float)}; }

  absl::Status operator()(const Buffers& buffers) const {
    const int64_t taps = windows_.taps();
    ParallelFor(threads_, groups_ * taps, [&](int64_t begin, int64_t end, int thread) {
      float* const scratch = static_cast<float*>(buffers.scratch) + thread * floats_per_thread();
      for (int64_t job = begin; job < end; ++job) SumTap(buffers, job / taps, job % taps, scratch);
    });
    if (has_bias_) SumBias(buffers);
    return absl::OkStatus();
  }

 private:
  // The pixels in a panel.
  static constexpr int64_t kDepth = 128;

  int64_t floats_per_thread() const { return RoundUp(kDepth * columns_ + outputs_ * inputs_, columns_); }

  void SumTap(const Buffers& buffers, int64_t group, int64_t tap, float* panel) const {
    float* const sums = panel + kDepth * columns_;
    std::array<int64_t, kDepth> sources{};
    for (int64_t first = 0; first < pixels_; first += kDepth) {
      const int64_t depth = std::min(kDepth, pixels_ - first);
      for (int64_t i = 0; i < depth; ++i) sources[i] = windows_.Source(first + i, tap);
      for (int64_t column = 0; column < inputs_; column += columns_) {
        const int64_t columns = std::min(columns_, inputs_ - column), width = RoundUp(columns, VectorLanes());
        std::fill_n(panel, depth * width, 0.0F);
        for (int64_t i = 0; i < depth; ++i) {
          if (sources[i] >= 0)
            std::copy_n(buffers.operand(0) + (sources[i] * groups_ + group) * inputs_ + column, columns,
                        panel + i * width);
        }
        MultiplyPanel({.rows = outputs_,
                       .columns = columns,
                       .depth = depth,
                       .left = buffers.operand(1) + (first * groups_ + group) * outputs_,
                       .left_stride = 1,
                       .panel = panel,
                       .result = sums + column,
                       .result_stride = inputs_,
                       .addend = first > 0 ? sums + column : nullptr,
                       .left_step = groups_ * outputs_});
      }
    }
    const int64_t count = outputs_ * inputs_;
    for (int64_t i = 0; i < count; ++i) buffers.result()[(group * count + i) * windows_.taps() + tap] = sums[i];
  }

  // By blocks of pixels, which keeps the rounding error small.
  void SumBias(const Buffers& buffers) const {
    const int64_t channels = groups_ * outputs_;
    for (int64_t channel = 0; channel < channels; ++channel) buffers.result(1)[channel] = 0;
    for (int64_t first = 0; first < pixels_; first += kDepth) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        float sum = 0;
        for (int64_t i = first; i < std::min(first + kDepth, pixels_); ++i)
          sum += buffers.operand(1)[i * channels + channel];
        buffers.result(1)[channel] += sum;
      }
    }
  }

  PlainWindows windows_;
  int64_t groups_;
  // The channels of one group.
  int64_t inputs_;
  int64_t outputs_;
  int64_t pixels_;
  bool has_bias_;
  int threads_;
  int64_t columns_ = PanelColumns();
};

}  // namespace

Kernel CompilePanelWeightGrad(const Node& node, const CompileContext& context) {
  const PanelWeightGrad sum(node, ConvOfWeightGrad(node), context.threads);
  return {"panels by tap", sum, sum.scratch_bytes()};
}

}  // namespace graphopt::onednn
