// The kernel of DepthwiseBlock. A thread goes down its rows in bands, and through each band one panel of channels at a
// time: the expansion keeps a ring of rows filled just ahead of the depthwise convolution. The projection follows once
// the band has all its channels.
#include "backends/onednn/conv/depthwise_block.h"

#include "backends/onednn/conv/conv_panels.h"
#include "backends/onednn/movement/spaced_pixels.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/conv/depthwise.h"
#include "backends/onednn/simd/panel.h"
#include "backends/onednn/simd/rows.h"

namespace graphopt::onednn {
namespace {

using enum DepthwiseBlock::Operand;

// The pixels that a product takes at a time, at least.
constexpr int64_t kProductPixels = 8 * kPanelRows;
// A thread's part of an image is one band if that is no larger than this. Then all panels take turns with one ring.
constexpr int64_t kBandFloats = int64_t{128} << 10U;

class BlockRunner {
 public:
  BlockRunner(const Node& node, const CompileContext& context)
      : op_(*node.As<DepthwiseBlock>()),
        after_expansion_(context.EpilogueOf(op_.expansion, "expansion")),
        after_depthwise_(context.EpilogueOf(op_.depthwise.activation)),
        after_projection_(context.EpilogueOf(op_.projection, "projection")),
        image_(SizesOf(node.operand(kInput))),
        result_(SizesOf(node.result())),
        result_stride_(PixelStride(node.result())),
        expansion_(node.operand(kExpansionWeights), context, context.pairs),
        depthwise_(node.operand(kWeights), context),
        projection_(node.operand(kProjectionWeights), context, context.pairs),
        gives_means_(node.num_results() > 1) {
    for (int i = 0; i < std::ssize(has_); ++i) has_[i] = node.operand(i) != nullptr;
    // A depthwise multiplication takes about as long as two of a product.
    const int64_t per_channel = image_[2] * image_[3] * expansion_.depth() +
                                result_[2] * result_[3] * (2 * depthwise_.depth() + projection_.channels());
    const int threads = ThreadsForProduct(image_[0] * depthwise_.channels() * per_channel, 0, context.threads);
    if (!projection_ && !HasRowsForEach(node, threads)) panel_shares_ = std::min<int64_t>(threads, depthwise_.count());
    row_shares_ = std::min(threads / panel_shares_, image_[0] * result_[2]);

    const int64_t rows = std::min(CeilDiv(image_[0] * result_[2], row_shares_), result_[2]);
    const int64_t band_row = result_[3] * (projection_ ? band_stride_ : depthwise_.PaddedColumns(0));
    const bool is_one_band = expansion_ && rows * band_row <= kBandFloats;
    band_ = is_one_band ? rows : std::min(rows, CeilDiv(2 * kProductPixels, result_[3]));
    if (projection_) band_floats_ = band_ * band_row;
    step_ = std::min(CeilDiv(kProductPixels, image_[3]), image_[2]);
    pair_floats_ =
        RoundUp(std::max(step_ * image_[3] * expansion_.pair_floats(), band_ * result_[3] * projection_.pair_floats()),
                VectorLanes());
    if (!expansion_) return;
    ring_rows_ = RoundUp(std::min(window().extent(0) - 1 + step_, image_[2]), step_);
    ring_step_ = is_one_band ? 0 : ring_rows_ * image_[3];
    ring_floats_ = ring_rows_ * image_[3] * (is_one_band ? depthwise_.PaddedColumns(0) : band_stride_);
  }

  int64_t scratch_bytes() const {
    const int64_t sums = gives_means_ ? image_[0] * result_[2] * band_stride_ : 0;
    return (shares() * ShareFloats() + sums) * int64_t{sizeof(float)};
  }

  absl::Status operator()(const Buffers& buffers) const {
    ParallelFor(static_cast<int>(shares()), shares(), [&](int64_t begin, int64_t end, int) {
      for (int64_t share = begin; share < end; ++share) RunShare(buffers, share);
    });
    for (int64_t image = 0; gives_means_ && image < image_[0]; ++image) {
      FoldColumns(Fold::kSum, RowSums(buffers, image, 0), result_[2], band_stride_, result_[1],
                  1 / static_cast<float>(result_[2] * result_[3]), buffers.result(1) + image * result_[1]);
    }
    return absl::OkStatus();
  }

 private:
  // Some rows of one image of the result.
  struct Band {
    int64_t image;
    int64_t begin;
    int64_t end;
    // Before the projection.
    float* pixels;
    // For ConvPanels::Prepare.
    float* pairs;
  };

  // Of the expanded image, it has had the rows from `begin` to `next`, and is to have those up to `end`.
  struct Ring {
    float* data;
    int64_t begin;
    int64_t next;
    int64_t end;
  };

  const ops::Windowing& window() const { return op_.depthwise.conv.window; }
  int64_t shares() const { return row_shares_ * panel_shares_; }
  int64_t ShareFloats() const { return ring_floats_ + band_floats_ + pair_floats_; }
  int64_t TopOf(int64_t row) const { return row * window().strides[0] - window().pads[0]; }
  int64_t PixelOf(int64_t image, int64_t row) const { return (image * result_[2] + row) * result_[3]; }

  const float* OptionalOperand(const Buffers& buffers, int operand, int64_t offset) const {
    return has_[operand] ? buffers.operand(operand) + offset : nullptr;
  }

  // Each row has sums of its own, so that the means do not depend on the threads.
  float* RowSums(const Buffers& buffers, int64_t image, int64_t row) const {
    return static_cast<float*>(buffers.scratch) + shares() * ShareFloats() + (image * result_[2] + row) * band_stride_;
  }

  void RunShare(const Buffers& buffers, int64_t share) const {
    float* scratch = static_cast<float*>(buffers.scratch) + share * ShareFloats();
    const int64_t height = result_[2], rows = image_[0] * height;
    const int64_t first_panel = depthwise_.count() * (share % panel_shares_) / panel_shares_;
    const int64_t end_panel = depthwise_.count() * (share % panel_shares_ + 1) / panel_shares_;
    const int64_t end_row = rows * (share / panel_shares_ + 1) / row_shares_;
    for (int64_t row = rows * (share / panel_shares_) / row_shares_; row < end_row; row += height - row % height) {
      const int64_t image = row / height, end = std::min(height, end_row - image * height);
      const int64_t top = std::max<int64_t>(TopOf(row % height), 0);
      Ring ring{scratch, top, top, std::min(TopOf(end - 1) + window().extent(0), image_[2])};
      for (int64_t begin = row % height; begin < end; begin += band_) {
        const Band band{image, begin, std::min(begin + band_, end), scratch + ring_floats_,
                        scratch + ring_floats_ + band_floats_};
        const int64_t next = ring.next;
        for (int64_t panel = first_panel; panel < end_panel; ++panel) {
          ring.data = scratch + depthwise_.First(panel) * ring_step_;
          ring.next = next;
          Convolve(buffers, band, panel, ring);
        }
        Project(buffers, band);
      }
    }
  }

  // A row of the image that the depthwise convolution reads, from the first channel of `panel`.
  const float* SourceRow(const Buffers& buffers, const Band& band, int64_t row, int64_t panel, Ring& ring) const {
    const auto input = [&](int64_t y) {
      return buffers.operand(kInput) + (band.image * image_[2] + y) * image_[3] * image_[1];
    };
    if (!expansion_) return input(row) + depthwise_.First(panel);
    const int64_t stride = expansion_.PaddedColumns(panel);
    const auto slot = [&](int64_t y) { return ring.data + (y - ring.begin) % ring_rows_ * image_[3] * stride; };
    for (; ring.next <= row; ring.next += step_) {
      PanelProduct product{.rows = std::min(step_, ring.end - ring.next) * image_[3],
                           .columns = expansion_.Columns(panel),
                           .depth = image_[1],
                           .left = input(ring.next),
                           .left_stride = image_[1],
                           .panel = expansion_.Data(panel),
                           .result = slot(ring.next),
                           .result_stride = stride,
                           .bias = OptionalOperand(buffers, kExpansionBias, expansion_.First(panel)),
                           .epilogue = &after_expansion_,
                           .next_panel = ring.next == ring.begin ? expansion_.Data(panel + 1) : nullptr};
      expansion_.Prepare(product, band.pairs);
      MultiplyPanel(product);
    }
    return slot(row);
  }

  void Convolve(const Buffers& buffers, const Band& band, int64_t panel, Ring& ring) const {
    const int64_t channel = depthwise_.First(panel), padded = depthwise_.PaddedColumns(panel);
    DepthwiseRow row{.taps = window().kernel_shape[1],
                     .stride = window().strides[1],
                     .dilation = window().dilations[1],
                     .left_pad = window().pads[1],
                     .image_width = image_[3],
                     .result_width = result_[3],
                     .channels = depthwise_.Columns(panel),
                     .image_stride = expansion_ ? padded : image_[1],
                     .bias = OptionalOperand(buffers, kBias, channel),
                     .epilogue = &after_depthwise_,
                     .result_stride = projection_ ? band_stride_ : result_stride_,
                     .group = group_,
                     .member_stride = window().kernel_shape[0] * window().kernel_shape[1] * padded};
    row.result =
        (projection_ ? band.pixels : buffers.result() + PixelOf(band.image, band.begin) * result_stride_) + channel;
    for (int64_t y = band.begin; y < band.end; ++y, row.result += result_[3] * row.result_stride) {
      row.num_rows = 0;
      row.weights = depthwise_.Data(panel);
      for (int64_t tap = 0; tap < window().kernel_shape[0]; ++tap) {
        const int64_t source = TopOf(y) + tap * window().dilations[0];
        if (source < 0) {
          row.weights += row.taps * padded;
        } else if (source < image_[2]) {
          row.rows[row.num_rows++] = SourceRow(buffers, band, source, panel, ring);
        }
      }
      ConvolveDepthwise(row);
      if (gives_means_) {
        FoldColumns(Fold::kSum, row.result, result_[3], row.result_stride, row.channels, 1,
                    RowSums(buffers, band.image, y) + channel);
      }
    }
  }

  void Project(const Buffers& buffers, const Band& band) const {
    PanelProduct product{.rows = (band.end - band.begin) * result_[3],
                         .depth = projection_.depth(),
                         .left = band.pixels,
                         .left_stride = band_stride_,
                         .result_stride = result_stride_,
                         .epilogue = &after_projection_};
    projection_.Prepare(product, band.pairs);
    for (int64_t panel = 0; panel < projection_.count(); ++panel) {
      const int64_t place = PixelOf(band.image, band.begin) * result_stride_ + projection_.First(panel);
      product.columns = projection_.Columns(panel);
      product.panel = projection_.Data(panel);
      product.next_panel = projection_.Data(panel + 1);
      product.result = buffers.result() + place;
      product.bias = OptionalOperand(buffers, kProjectionBias, projection_.First(panel));
      product.addend = OptionalOperand(buffers, kResidual, place);
      MultiplyPanel(product);
    }
  }

  DepthwiseBlock op_;
  Epilogue after_expansion_;
  Epilogue after_depthwise_;
  Epilogue after_projection_;
  Sizes image_;
  Sizes result_;
  int64_t result_stride_;
  ConvPanels expansion_;
  ConvPanels depthwise_;
  ConvPanels projection_;
  bool gives_means_;
  // The channels in each group of the middle convolution.
  int64_t group_ = depthwise_.channels() / op_.depthwise.conv.group;
  std::array<bool, kProjectionBias + 1> has_{};
  // The work is a grid of this many shares of the rows, and of the panels.
  int64_t row_shares_ = 1;
  int64_t panel_shares_ = 1;
  // The rows of a band, the floats from one of its pixels to the next, and all its floats.
  int64_t band_ = 0;
  int64_t band_stride_ = RoundUp(depthwise_.channels(), VectorLanes());
  int64_t band_floats_ = 0;
  // The rows that are expanded at a time, of which a ring holds a multiple.
  int64_t step_ = 0;
  int64_t ring_rows_ = 0;
  // A panel's ring starts this many floats for each channel before it into the scratch memory.
  int64_t ring_step_ = 0;
  int64_t ring_floats_ = 0;
  int64_t pair_floats_ = 0;
};

NodeLayouts BlockLayouts(const Node& node) {
  const Layout layout = ChannelsLast(4);
  return {{layout, {}, {}, layout}, std::vector<Layout>(node.num_results(), layout)};
}

absl::StatusOr<Kernel> CompileBlock(const Node& node, const CompileContext& context) {
  const BlockRunner runner(node, context);
  Kernel kernel{.implementation = absl::StrCat(node.operand(kExpansionWeights) ? "expand+" : "", "depthwise",
                                               node.operand(kProjectionWeights) ? "+project" : "",
                                               node.num_results() > 1 ? "+means" : ""),
                .run = runner,
                .scratch_bytes = runner.scratch_bytes(),
                .unread = {kWeights, kExpansionWeights, kProjectionWeights}};
  if (node.operand(kResidual)) kernel.may_overwrite = {kResidual};
  return kernel;
}

}  // namespace

bool HasRowsForEach(const Node& block, int threads) {
  const ops::Windowing& window = block.As<DepthwiseBlock>()->depthwise.conv.window;
  const Sizes result = TypicalSizes(block.result());
  const int64_t rows = result[0] * result[2] / threads;
  const int64_t shared = block.operand(kExpansionWeights) ? window.extent(0) - window.strides[0] : 0;
  return result[0] % threads == 0 || (rows * result[3] >= kProductPixels && rows * window.strides[0] >= 3 * shared);
}

KernelFamily DepthwiseBlockKernels() {
  return {{Ops<DepthwiseBlock>(), NeedsFloat, BlockLayouts, CompileBlock, false, {}, SpacesPixels}};
}

}  // namespace graphopt::onednn
