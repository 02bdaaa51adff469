// Convolutions with so few result channels that a vector of them would be mostly empty, such as the last of a network
// that gives an image or a sound.
#include "backends/onednn/conv/convolution.h"
#include "backends/onednn/matmul/matrix_product.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/conv/window_sums.h"
#include "backends/onednn/simd/panel.h"

namespace graphopt::onednn {
namespace {

// A signal counts as an image of one row.
ops::Windowing AsImageWindow(ops::Windowing window) {
  if (window.rank() == 2) return window;
  window.kernel_shape = {1, window.kernel_shape[0]};
  window.strides = {1, window.strides[0]};
  window.pads = {0, window.pads[0], 0, window.pads[1]};
  return window;
}

Sizes AsImageSizes(const Value* value) {
  Sizes sizes = SizesOf(value);
  if (sizes.size() == 3) sizes.insert(sizes.begin() + 2, 1);
  return sizes;
}

class NarrowConv {
 public:
  NarrowConv(const Node& node, const CompileContext& context)
      : window_(AsImageWindow(node.As<FusedConv>()->conv.window)),
        epilogue_(context.EpilogueOf(node.As<FusedConv>()->activation)),
        image_(AsImageSizes(node.operand(kInput))),
        result_(AsImageSizes(node.result())),
        has_bias_(node.operand(kBias) != nullptr),
        has_residual_(node.operand(kResidual) != nullptr),
        threads_(ThreadsForProduct(CountOf(node.result()) / result_[1] * CountOf(node.operand(kWeights)), 0,
                                   context.threads)) {}

  absl::Status operator()(const Buffers& buffers) const {
    // The windows from `first` to `end` have all their columns within the image.
    const int64_t first = std::min(CeilDiv(window_.pads[1], window_.strides[1]), result_[3]);
    const int64_t room = image_[3] + window_.pads[1] - window_.kernel_shape[1];
    const int64_t end = std::clamp(room < 0 ? 0 : room / window_.strides[1] + 1, first, result_[3]);
    ParallelFor(threads_, result_[0] * result_[2] * result_[3], [&](int64_t begin_pixel, int64_t end_pixel, int) {
      for (int64_t pixel = begin_pixel, windows = 0; pixel < end_pixel; pixel += windows) {
        const int64_t x = pixel % result_[3];
        windows = x >= first && x < end ? std::min(end - x, end_pixel - pixel) : 1;
        Sum(buffers, pixel / result_[3], x, windows);
      }
    });
    return absl::OkStatus();
  }

 private:
  void Sum(const Buffers& buffers, int64_t row, int64_t x, int64_t windows) const {
    const int64_t channels = image_[1], height = image_[2], width = image_[3];
    const int64_t top = row % result_[2] * window_.strides[0] - window_.pads[0];
    const int64_t left = x * window_.strides[1] - window_.pads[1];
    const int64_t first_row = std::max<int64_t>(top, 0), first_column = std::max<int64_t>(left, 0);
    const int64_t weight_row = window_.kernel_shape[1] * channels;
    const int64_t place = (row * result_[3] + x) * result_[1];
    SumWindows(
        {.windows = windows,
         .channels = result_[1],
         .rows = std::min(top + window_.kernel_shape[0], height) - first_row,
         .run = std::max<int64_t>(std::min(left + window_.kernel_shape[1], width) - first_column, 0) * channels,
         .image = buffers.operand(kInput) + ((row / result_[2] * height + first_row) * width + first_column) * channels,
         .window_stride = window_.strides[1] * channels,
         .image_row_stride = width * channels,
         .weights = buffers.operand(kWeights) + (first_row - top) * weight_row + (first_column - left) * channels,
         .weight_channel_stride = window_.kernel_shape[0] * weight_row,
         .weight_row_stride = weight_row,
         .bias = has_bias_ ? buffers.operand(kBias) : nullptr,
         .addend = has_residual_ ? buffers.operand(kResidual) + place : nullptr,
         .epilogue = &epilogue_,
         .result = buffers.result() + place});
  }

  ops::Windowing window_;
  Epilogue epilogue_;
  Sizes image_;
  Sizes result_;
  bool has_bias_;
  bool has_residual_;
  int threads_;
};

}  // namespace

absl::Status SuitsNarrowConv(const Node& node) {
  const ops::Conv& conv = node.As<FusedConv>()->conv;
  if (conv.group != 1 || (conv.window.dilations != Sizes{1, 1} && conv.window.dilations != Sizes{1}))
    return Unsupported("it is no dense convolution of an image or a signal");
  const Sizes weights = SizesOf(node.operand(kWeights));
  if (4 * weights[0] > VectorLanes()) return Unsupported("its results fill over a quarter of a vector");
  if (weights[1] * weights.back() < VectorLanes()) return Unsupported("a row of its window does not fill a vector");
  return absl::OkStatus();
}

Kernel CompileNarrowConv(const Node& node, const CompileContext& context) {
  Kernel kernel{"narrow-conv", NarrowConv(node, context)};
  if (node.operand(kResidual)) kernel.may_overwrite = {kResidual};
  return kernel;
}

}  // namespace graphopt::onednn
