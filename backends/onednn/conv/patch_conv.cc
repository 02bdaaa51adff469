// A dense convolution of an image as a matrix product, whose left factor has a row for each window. A few of those
// rows are gathered at a time, and multiplied while they are in the cache.
#include <algorithm>
#include <functional>

#include "backends/onednn/conv/convolution.h"
#include "backends/onednn/matmul/matrix_product.h"
#include "backends/onednn/movement/spaced_pixels.h"
#include "ir/ops/images/sliding_window.h"

namespace graphopt::onednn {
namespace {

// A window is runs of floats that are contiguous in the image: its rows, or with dilation its pixels.
class PatchGatherer {
 public:
  explicit PatchGatherer(const Node& node)
      : window_(node.As<FusedConv>()->conv.window),
        image_(SizesOf(node.operand(kInput))),
        result_(SizesOf(node.result())) {
    const int64_t taps_per_run = window_.dilations[1] == 1 ? window_.kernel_shape[1] : 1;
    run_floats_ = taps_per_run * image_[1];
    for (int64_t y = 0; y < window_.kernel_shape[0]; ++y) {
      for (int64_t x = 0; x < window_.kernel_shape[1]; x += taps_per_run) {
        runs_.push_back(
            {y * window_.dilations[0] - window_.pads[0], (x * window_.dilations[1] - window_.pads[1]) * image_[1]});
      }
    }
  }

  void operator()(const Buffers& buffers, const MatrixProduct::Block& block, float* to) const {
    const int64_t height = image_[2], row_floats = image_[3] * image_[1];
    for (int64_t pixel = block.row; pixel < block.row + block.rows; ++pixel, to += block.depth) {
      const int64_t row = pixel / result_[3];
      const float* image = buffers.operand(kInput) + row / result_[2] * height * row_floats;
      const int64_t top = row % result_[2] * window_.strides[0],
                    left = pixel % result_[3] * window_.strides[1] * image_[1];
      // The block may start and end within a run.
      const Run* run = &runs_[block.first / run_floats_];
      for (int64_t at = -(block.first % run_floats_); at < block.depth; at += run_floats_, ++run) {
        const int64_t y = top + run->y, x = left + run->x;
        // Counted from the start of the run: what is in the block, and what of that is in the image.
        const int64_t first = std::max<int64_t>(-at, 0), last = std::min(run_floats_, block.depth - at);
        const int64_t begin = std::max(first, -x), end = y >= 0 && y < height ? std::min(last, row_floats - x) : 0;
        if (end - begin < last - first) std::fill_n(to + (at + first), last - first, 0.0F);
        if (begin < end) std::copy_n(image + (y * row_floats + x + begin), end - begin, to + (at + begin));
      }
    }
  }

 private:
  // For the first window: its row of the image, and the floats before it in that.
  struct Run {
    int64_t y;
    int64_t x;
  };

  ops::Windowing window_;
  Sizes image_;
  Sizes result_;
  int64_t run_floats_ = 0;
  std::vector<Run> runs_;
};

absl::Status HasPatches(const Node& node) {
  const ops::Conv& conv = node.As<FusedConv>()->conv;
  if (conv.group != 1 || conv.window.rank() != 2) return Unsupported("it is no dense convolution of an image");
  return node.operand(kWeights)->constant() ? absl::OkStatus() : Unsupported("the weights are not constant");
}

}  // namespace

// oneDNN's kernel needs no copy, but waits for weights that come from memory, which the panel kernel fetches ahead.
absl::Status SuitsPatches(const Node& node) {
  constexpr int64_t kLeastChannels = 128;
  constexpr int64_t kUncachedWeights = int64_t{1} << 20U;
  const ops::Conv& conv = node.As<FusedConv>()->conv;
  ABSL_RETURN_IF_ERROR(HasPatches(node));
  // oneDNN would generate code for each size of the image.
  if (!ToSizes(ops::Spatial(node.result()->type().dims()))) return absl::OkStatus();
  if (SizesOf(node.operand(kWeights))[0] < kLeastChannels)
    return Unsupported("too few result channels share each copy");
  const bool overlaps = !std::ranges::equal(conv.window.kernel_shape, conv.window.strides, std::less_equal());
  if (overlaps && CountOf(node.operand(kWeights)) < kUncachedWeights)
    return Unsupported("its windows overlap, and its weights are small");
  return absl::OkStatus();
}

absl::Status SuitsPatchesOfPairs(const Node& node) {
  constexpr int64_t kLeastChannels = 64;
  ABSL_RETURN_IF_ERROR(HasPatches(node));
  return SizesOf(node.operand(kWeights))[0] >= kLeastChannels ? absl::OkStatus() : SuitsPatches(node);
}

Kernel CompilePatchConv(const Node& node, const CompileContext& context) {
  const Sizes weights = SizesOf(node.operand(kWeights));
  const int64_t depth = weights[1] * weights[2] * weights[3];
  Kernel kernel = CompileMatrixProduct(node,
                                       {.rows = CountOf(node.result()) / weights[0],
                                        .columns = weights[0],
                                        .depth = depth,
                                        .right_row_stride = 1,
                                        .right_column_stride = depth,
                                        .result_stride = PixelStride(node.result()),
                                        .epilogue = context.EpilogueOf(node.As<FusedConv>()->activation),
                                        .make_left = PatchGatherer(node),
                                        .taps = weights[2] * weights[3]},
                                       context);
  kernel.implementation = "patches";
  return kernel;
}

}  // namespace graphopt::onednn
