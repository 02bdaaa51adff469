// A convolution of an image, dense or in groups, on the panel kernel. A thread copies a band of rows of one group into
// its scratch memory, with the padding and with channels last. There each row of a window is one run, which the kernel
// reads in place. Nothing is generated for a size.
#include <algorithm>

#include "backends/onednn/claims.h"
#include "backends/onednn/conv/convolution.h"
#include "backends/onednn/matmul/matrix_product.h"
#include "backends/onednn/movement/spaced_pixels.h"
#include "backends/onednn/simd/panel.h"
#include "backends/onednn/simd/rows.h"
#include "backends/onednn/simd/transpose.h"
#include "ir/support/pages.h"

namespace graphopt::onednn {
namespace {

// An image with so few channels is also read from planes, which saves reordering it.
constexpr int64_t kMostPlanes = 4;

class BandConv {
 public:
  BandConv(const Node& node, const CompileContext& context)
      : window_(node.As<FusedConv>()->conv.window),
        groups_(node.As<FusedConv>()->conv.group),
        image_(SizesOf(node.operand(kInput))),
        result_(SizesOf(node.result())),
        is_planar_(ReadsPlanes(node)),
        has_bias_(node.operand(kBias) != nullptr),
        has_residual_(node.operand(kResidual) != nullptr),
        result_stride_(PixelStride(node.result())),
        epilogue_(context.EpilogueOf(node.As<FusedConv>()->activation)) {
    const Tensor& weights = *node.operand(kWeights)->constant();
    packed_ = context.weights.Get(weights, FormOf("bands", {groups_, width_}), [&] { return Pack(weights); });
    const int64_t rows = image_[0] * result_[2];
    threads_ = ThreadsForProduct(rows * result_[3] * weights.num_elements(), weights.num_elements(), context.threads);
    // A band fills the first-level cache, unless that is too few pixels to pay for reading the weights.
    const int64_t most_rows = std::max((kBandFloats / row_floats_ - window_.extent(0)) / window_.strides[0] + 1,
                                       CeilDiv(group_floats_ > kBandFloats ? kLeastPixels : 1, result_[3]));
    bands_ = CeilDiv(result_[2], most_rows);
    if (image_[0] * groups_ * panels_ < 4 * threads_) bands_ = std::min(RoundUp(bands_, threads_), result_[2]);
    band_floats_ = RoundUp(SourceRows(CeilDiv(result_[2], bands_)) * row_floats_, lanes_);
  }

  int64_t scratch_bytes() const { return threads_ * band_floats_ * int64_t{sizeof(float)}; }

  absl::Status operator()(const Buffers& buffers) const {
    ParallelTasks(threads_, image_[0] * bands_ * groups_ * panels_, panels_,
                  [&](int64_t task, int thread, bool starts_band) {
                    const int64_t index = task / panels_ / groups_, place = index % bands_;
                    const Band band{index / bands_, task / panels_ % groups_, result_[2] * place / bands_,
                                    result_[2] * (place + 1) / bands_,
                                    static_cast<float*>(buffers.scratch) + thread * band_floats_};
                    if (starts_band) Copy(buffers.operand(kInput), band);
                    Multiply(buffers, band, task % panels_);
                  });
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kBandFloats = int64_t{8} << 10U;
  static constexpr int64_t kLeastPixels = 256;

  // Some rows of one group of one image of the result, and the copy of what they read.
  struct Band {
    int64_t image;
    int64_t group;
    int64_t begin;
    int64_t end;
    float* pixels;
  };

  int64_t SourceRows(int64_t rows) const { return (rows - 1) * window_.strides[0] + window_.extent(0); }
  int64_t ColumnsOf(int64_t panel) const { return std::min(width_, outputs_ - panel * width_); }
  int64_t PlaceOf(int64_t group, int64_t panel) const {
    return group * group_floats_ + panel * width_ * taps_ * inputs_;
  }

  // The rows of a panel go by tap, and then by channel.
  Tensor Pack(const Tensor& weights) const {
    Tensor packed = AllocateAligned(DType::kFloat32, {groups_, group_floats_});
    for (int64_t part = 0; part < groups_ * panels_; ++part) {
      const int64_t group = part / panels_, panel = part % panels_, columns = ColumnsOf(panel);
      const char* from = weights.bytes().data() + (group * outputs_ + panel * width_) * inputs_ * taps_ * sizeof(float);
      float* to = packed.mutable_values<float>().data() + PlaceOf(group, panel);
      for (int64_t tap = 0; tap < taps_; ++tap, from += sizeof(float), to += inputs_ * RoundUp(columns, lanes_))
        PackPanel(from, taps_, inputs_ * taps_, inputs_, columns, 1, to);
    }
    return packed;
  }

  void Copy(const float* images, const Band& band) const {
    const int64_t channels = image_[1], height = image_[2], width = image_[3], first = band.group * inputs_;
    const float* image = images + band.image * channels * height * width;
    const int64_t before = std::min(window_.pads[1] * inputs_, row_floats_);
    const int64_t pixels = std::min(width, (row_floats_ - before) / inputs_);
    const int64_t top = band.begin * window_.strides[0] - window_.pads[0];
    float* row = band.pixels;
    for (int64_t y = top; y < top + SourceRows(band.end - band.begin); ++y, row += row_floats_) {
      if (y < 0 || y >= height) {
        std::fill_n(row, row_floats_, 0.0F);
        continue;
      }
      std::fill_n(row, before, 0.0F);
      if (is_planar_) {
        TransposeWords(image + (first * height + y) * width, height * width, row + before, inputs_, pixels, inputs_);
      } else if (groups_ == 1) {
        std::copy_n(image + y * width * channels, pixels * channels, row + before);
      } else {
        constexpr int64_t kBytes = sizeof(float);
        CopyRuns(reinterpret_cast<const char*>(image + y * width * channels + first), channels * kBytes,
                 reinterpret_cast<char*>(row + before), inputs_ * kBytes, inputs_ * kBytes, pixels);
      }
      std::fill(row + before + pixels * inputs_, row + row_floats_, 0.0F);
    }
  }

  void Multiply(const Buffers& buffers, const Band& band, int64_t panel) const {
    const int64_t column = band.group * outputs_ + panel * width_, rows = band.end - band.begin;
    const float* weights = static_cast<const float*>(packed_.data()) + PlaceOf(band.group, panel);
    const int64_t panel_floats = taps_ * inputs_ * RoundUp(ColumnsOf(panel), lanes_);
    PanelProduct product{.rows = result_[3],
                         .columns = ColumnsOf(panel),
                         .depth = window_.kernel_shape[1] * inputs_,
                         .left_stride = window_.strides[1] * inputs_,
                         .panel = weights,
                         .result_stride = result_stride_,
                         .bias = has_bias_ ? buffers.operand(kBias) + column : nullptr,
                         .epilogue = &epilogue_,
                         .taps = window_.kernel_shape[0],
                         .tap_step = window_.dilations[0] * row_floats_,
                         .next_parts = rows};
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t place = (band.image * result_[2] + band.begin + row) * result_[3] * result_stride_ + column;
      product.left = band.pixels + row * window_.strides[0] * row_floats_;
      product.result = buffers.result() + place;
      if (has_residual_) product.addend = buffers.operand(kResidual) + place;
      if (column + product.columns < result_[1])
        product.next_panel = weights + panel_floats + panel_floats * row / rows;
      MultiplyPanel(product);
    }
  }

  ops::Windowing window_;
  int64_t groups_;
  Sizes image_;
  Sizes result_;
  bool is_planar_;
  bool has_bias_;
  bool has_residual_;
  int64_t result_stride_;
  Epilogue epilogue_;
  int64_t lanes_ = VectorLanes();
  int64_t width_ = PanelColumns();
  int64_t taps_ = window_.kernel_shape[0] * window_.kernel_shape[1];
  // Of one group: its channels, and its panels.
  int64_t inputs_ = image_[1] / groups_;
  int64_t outputs_ = result_[1] / groups_;
  int64_t panels_ = CeilDiv(outputs_, width_);
  int64_t group_floats_ = RoundUp(outputs_, lanes_) * taps_ * inputs_;
  // Of a band: what the windows of one row cover.
  int64_t row_floats_ = ((result_[3] - 1) * window_.strides[1] + window_.kernel_shape[1]) * inputs_;
  Tensor packed_;
  int threads_ = 1;
  // In each image.
  int64_t bands_ = 1;
  int64_t band_floats_ = 0;
};

}  // namespace

bool ReadsPlanes(const Node& node) {
  const Value* image = node.operand(kInput);
  return image->layout().empty() &&
         node.As<FusedConv>()->conv.group * SizesOf(node.operand(kWeights))[1] <= kMostPlanes;
}

absl::Status SuitsBands(const Node& node) {
  // More result channels pay for gathering each window, which makes the products longer.
  constexpr int64_t kMostOutputs = 127;
  const ops::Conv& conv = node.As<FusedConv>()->conv;
  if (conv.window.rank() != 2) return Unsupported("it is no convolution of an image");
  if (!node.operand(kWeights)->constant()) return Unsupported("the weights are not constant");
  if (conv.window.dilations[1] > 1) return Unsupported("the rows of its windows have gaps");
  const Sizes weights = SizesOf(node.operand(kWeights));
  if (conv.group > 1 && weights[1] == 1) return Unsupported("it is depthwise");
  if (conv.group == 1 && (weights[1] > kMostPlanes || weights[0] > kMostOutputs))
    return Unsupported("it is dense, and has many channels");
  return absl::OkStatus();
}

Kernel CompileBandConv(const Node& node, const CompileContext& context) {
  const BandConv conv(node, context);
  Kernel kernel{.implementation = "bands", .run = conv, .scratch_bytes = conv.scratch_bytes(), .unread = {kWeights}};
  if (node.operand(kResidual)) kernel.may_overwrite = {kResidual};
  return kernel;
}

}  // namespace graphopt::onednn
