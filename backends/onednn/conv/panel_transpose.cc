// A ConvTranspose of any geometry on the panel kernel. Each tap multiplies a run of pixels by its matrix of weights,
// and adds the products to every stride-th pixel of a row of the result.
#include <algorithm>

#include "backends/onednn/conv/convolution.h"
#include "backends/onednn/conv/plain_conv.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/panel.h"
#include "ir/support/pages.h"

namespace graphopt::onednn {
namespace {

class PanelTranspose {
 public:
  PanelTranspose(const Node& node, const CompileContext& context)
      : window_(WindowOfTranspose(node)),
        windows_(window_, SizesOf(node.operand(0)), SizesOf(node.result()), /*is_transposed=*/true),
        groups_(node.As<ops::ConvTranspose>()->group),
        inputs_(SizesOf(node.operand(1))[0] / groups_),
        outputs_(SizesOf(node.operand(1))[1]),
        image_width_(SizesOf(node.operand(0)).back()),
        width_(SizesOf(node.result()).back()),
        rows_(CountOf(node.result()) / (groups_ * outputs_ * width_)),
        has_bias_(node.operand(2) != nullptr),
        threads_(context.threads) {
    const Tensor* weights = node.operand(1)->constant();
    if (!weights) return;
    packed_ = context.weights.Get(*weights, absl::StrCat("taps of ", groups_, " groups in panels of ", columns_), [&] {
      Tensor packed = AllocateAligned(DType::kFloat32, {packed_floats()});
      Pack(static_cast<const float*>(weights->data()), packed.mutable_values<float>().data());
      return packed;
    });
  }

  Kernel ToKernel() const {
    if (packed_) return {.implementation = "panels by tap", .run = *this, .unread = {1}};
    return {"panels by tap", *this, packed_floats() * int64_t{sizeof(float)}};
  }

  absl::Status operator()(const Buffers& buffers) const {
    if (!packed_) Pack(buffers.operand(1), static_cast<float*>(buffers.scratch));
    const auto* panels = static_cast<const float*>(packed_ ? packed_->data() : buffers.scratch);
    const int64_t blocks = CeilDiv(width_, kBlock);
    ParallelFor(threads_, rows_ * blocks, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t job = begin; job < end; ++job) {
        const int64_t first = job % blocks * kBlock;
        ComputeBlock(buffers, panels, job / blocks, first, std::min(first + kBlock, width_));
      }
    });
    return absl::OkStatus();
  }

 private:
  // The pixels of a row that stay in the cache while all taps add to them.
  static constexpr int64_t kBlock = 96;

  int64_t panel_floats() const { return inputs_ * RoundUp(std::min(outputs_, columns_), VectorLanes()); }
  int64_t packed_floats() const { return windows_.taps() * groups_ * CeilDiv(outputs_, columns_) * panel_floats(); }

  // By tap, then by group, then by result channel.
  void Pack(const float* weights, float* panel) const {
    const int64_t taps = windows_.taps();
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t group = 0; group < groups_; ++group) {
        for (int64_t column = 0; column < outputs_; column += columns_, panel += panel_floats()) {
          const int64_t first = (group * inputs_ * outputs_ + column) * taps + tap;
          PackPanel(weights + first, outputs_ * taps, taps, inputs_, std::min(columns_, outputs_ - column), 1, panel);
        }
      }
    }
  }

  void ComputeBlock(const Buffers& buffers, const float* panels, int64_t row, int64_t begin, int64_t end) const {
    const int64_t channels = groups_ * outputs_, stride = window_.strides.back(), step = panel_floats();
    float* const result = buffers.result() + row * width_ * channels;
    for (float* pixel = result + begin * channels; pixel != result + end * channels; pixel += channels)
      has_bias_ ? std::copy_n(buffers.operand(2), channels, pixel) : std::fill_n(pixel, channels, 0.0F);
    for (int64_t tap = 0; tap < windows_.taps(); ++tap) {
      // Pixel i of a row of the image goes to i * stride + reach.
      const int64_t reach =
          tap % window_.kernel_shape.back() * window_.dilations.back() - window_.pads[window_.rank() - 1];
      const auto first_from = [&](int64_t place) {
        return std::min(CeilDiv(std::max<int64_t>(place - reach, 0), stride), image_width_);
      };
      const int64_t count = first_from(end) - first_from(begin), place = first_from(begin) * stride + reach;
      const int64_t source = count > 0 ? windows_.Source(row * width_ + place, tap) : -1;
      if (source < 0) continue;
      const float* panel = panels + tap * groups_ * CeilDiv(outputs_, columns_) * step;
      for (int64_t group = 0; group < groups_; ++group) {
        for (int64_t column = 0; column < outputs_; column += columns_, panel += step) {
          float* const sums = result + place * channels + group * outputs_ + column;
          MultiplyPanel({.rows = count,
                         .columns = std::min(columns_, outputs_ - column),
                         .depth = inputs_,
                         .left = buffers.operand(0) + (source * groups_ + group) * inputs_,
                         .left_stride = groups_ * inputs_,
                         .panel = panel,
                         .result = sums,
                         .result_stride = stride * channels,
                         .addend = sums});
        }
      }
    }
  }

  ops::Windowing window_;
  PlainWindows windows_;
  int64_t groups_;
  // The channels of one group.
  int64_t inputs_;
  int64_t outputs_;
  int64_t image_width_;
  int64_t width_;
  int64_t rows_;
  bool has_bias_;
  int threads_;
  int64_t columns_ = PanelColumns();
  std::optional<Tensor> packed_;
};

}  // namespace

Kernel CompilePanelTranspose(const Node& node, const CompileContext& context) {
  return PanelTranspose(node, context).ToKernel();
}

}  // namespace graphopt::onednn
