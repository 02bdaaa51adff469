// 3x3 convolutions with as little as a quarter of the multiplications. Each thread takes a block of tiles, transforms
// their patches, multiplies them with one panel of the transformed weights for each point, and transforms the products
// back, all within its cache. The transforms mix the pixels of a patch, so a tile that meets NaN or an infinity is
// summed plainly instead.
#include <cmath>

#include "backends/onednn/claims.h"
#include "backends/onednn/conv/convolution.h"
#include "backends/onednn/conv/plain_conv.h"
#include "backends/onednn/conv/winograd_tiling.h"
#include "backends/onednn/movement/spaced_pixels.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/panel.h"
#include "backends/onednn/simd/transpose.h"
#include "ir/support/pages.h"
#include "ir/types/finite.h"

namespace graphopt::onednn {
namespace {

// What the points of a block, before and after the products, may take of the second-level cache.
constexpr int64_t kBlockFloats = int64_t{96} << 10U;
// Weights that do not fit there beside them need this many tiles to be worth fetching.
constexpr int64_t kCachedWeights = int64_t{96} << 10U;
constexpr int64_t kTilesPerFetch = 36;

// Gives, for each panel of result channels, its points in turn.
class WeightTransform {
 public:
  // The weights of a ConvTranspose are mirrored, and have their image channels first.
  WeightTransform(const Tiling& tiling, bool is_transposed, int threads)
      : side_(tiling.side()),
        inputs_(tiling.inputs()),
        outputs_(tiling.outputs()),
        is_transposed_(is_transposed),
        threads_(ThreadsFor(floats() * int64_t{sizeof(float)}, threads)) {}

  int64_t floats() const { return RoundUp(outputs_, lanes_) * PointCount(side_) * inputs_; }
  int64_t scratch_floats() const { return threads_ * kSlab * kTaps * width_; }
  std::string form() const { return FormOf("winograd", {side_, width_, is_transposed_}); }

  // `weights` need not be aligned.
  void operator()(const void* weights, float* scratch, float* transformed) const {
    const auto at = [&](int64_t index) { return static_cast<const char*>(weights) + index * kTaps * sizeof(float); };
    const int64_t slabs = CeilDiv(inputs_, kSlab);
    ParallelFor(threads_, CeilDiv(outputs_, width_) * slabs, [&](int64_t begin, int64_t end, int thread) {
      float* taps = scratch + thread * kSlab * kTaps * width_;
      for (int64_t task = begin; task < end; ++task) {
        const int64_t output = task / slabs * width_, columns = std::min(width_, outputs_ - output);
        const int64_t input = task % slabs * kSlab, rows = std::min(kSlab, inputs_ - input);
        const int64_t padded = RoundUp(columns, lanes_);
        const Points points{transformed + output * PointCount(side_) * inputs_ + input * padded, inputs_ * padded};
        if (is_transposed_) {
          for (int64_t row = 0; row < rows; ++row) {
            TransposeWords(at((input + row) * outputs_ + output), kTaps, taps, width_, kTaps, columns);
            TransformKernel(side_, taps + (kTaps - 1) * width_, -width_, columns, points + row * padded);
          }
          continue;
        }
        for (int64_t column = 0; column < columns; column += kStreams) {
          TransposeWords(at((output + column) * inputs_ + input), inputs_ * kTaps, taps + column, width_, rows * kTaps,
                         std::min(kStreams, columns - column));
        }
        for (int64_t row = 0; row < rows; ++row)
          TransformKernel(side_, taps + row * kTaps * width_, width_, columns, points + row * padded);
      }
    });
  }

 private:
  // Image channels that are transformed at a time.
  static constexpr int64_t kSlab = 64;
  // The processor fetches ahead in no more runs of memory than about this.
  static constexpr int64_t kStreams = 16;

  int64_t side_;
  int64_t inputs_;
  int64_t outputs_;
  bool is_transposed_;
  int64_t lanes_ = VectorLanes();
  int64_t width_ = PanelColumns();
  int threads_;
};

class WinogradConv {
 public:
  WinogradConv(const Node& node, const CompileContext& context)
      : tiling_(*Tiling::Of(node)),
        plain_(node, context),
        transform_(tiling_, !node.Is<FusedConv>(), context.threads),
        epilogue_(context.EpilogueOf(node.Is<FusedConv>() ? node.As<FusedConv>()->activation : Activation{})),
        has_bias_(node.operand(kBias) != nullptr),
        has_residual_(node.operand(kResidual) != nullptr),
        threads_(context.threads),
        pixel_stride_(PixelStride(node.result())) {
    if (const Tensor* weights = node.operand(kWeights)->constant()) {
      packed_ = context.weights.Get(*weights, transform_.form(), [&] {
        Tensor packed = AllocateAligned(DType::kFloat32, {transform_.floats()});
        std::vector<float> scratch(transform_.scratch_floats());
        transform_(weights->bytes().data(), scratch.data(), packed.mutable_values<float>().data());
        return packed;
      });
    }
    int64_t most = std::max(kBlockFloats / (tiling_.points() * (padded_inputs_ + product_width_)), 2 * kPanelRows);
    if (transform_.floats() > kCachedWeights) most = std::max(most, kTilesPerFetch);
    blocks_ = CeilDiv(tiling_.tiles(), most);
    if (blocks_ > 1 || panels_ % threads_ != 0) blocks_ = std::min(RoundUp(blocks_, threads_), tiling_.tiles());
    const int64_t block = CeilDiv(tiling_.tiles(), blocks_);
    patch_stride_ = block * padded_inputs_ + kPointSkew;
    product_stride_ = block * product_width_ + kPointSkew;
  }

  Kernel ToKernel() const {
    const int64_t floats = packed_ ? WorkingFloats() : WorkingFloats() + transform_.floats();
    Kernel kernel{tiling_.Name(), *this, floats * int64_t{sizeof(float)}};
    if (packed_) kernel.unread = {kWeights};
    if (has_residual_) kernel.may_overwrite = {kResidual};
    return kernel;
  }

  absl::Status operator()(const Buffers& buffers) const {
    auto* scratch = static_cast<float*>(buffers.scratch);
    if (!packed_) transform_(buffers.operand(kWeights), scratch, scratch + WorkingFloats());
    const float* weights = packed_ ? static_cast<const float*>(packed_->data()) : scratch + WorkingFloats();
    // Threads that share a block each transform it, which costs less than waiting for each other.
    ParallelTasks(threads_, blocks_ * panels_, panels_, [&](int64_t task, int thread, bool starts_block) {
      const Points patches{scratch + thread * FloatsPerThread(), patch_stride_};
      const Points products{patches[tiling_.points()], product_stride_};
      const TileBlock block = tiling_.Block(task / panels_, blocks_);
      const int64_t panel = task % panels_;
      if (starts_block) tiling_.TransformPatches(buffers.operand(kInput), tiling_.inputs(), block, patches);
      // The transforms would wait for memory, which is idle during the products. So those fetch what comes next.
      FetchQueue fetches;
      if (panel == 0) tiling_.QueueTiles(buffers.result(), pixel_stride_, block, fetches);
      if (panel == panels_ - 1)
        tiling_.QueuePatches(buffers.operand(kInput), {block.first + block.count, block.count}, fetches);
      fetches.SpreadOver(tiling_.points() * CeilDiv(block.count, kPanelRows));
      Multiply(patches, block.count, weights, panel, products, fetches);
      TransformProducts(products, block, panel, buffers);
    });
    return absl::OkStatus();
  }

 private:
  int64_t FloatsPerThread() const { return tiling_.points() * (patch_stride_ + product_stride_); }
  int64_t WorkingFloats() const {
    return std::max(threads_ * FloatsPerThread(), packed_ ? 0 : transform_.scratch_floats());
  }
  int64_t ColumnsOf(int64_t panel) const { return std::min(width_, tiling_.outputs() - panel * width_); }

  void Multiply(const Points& patches, int64_t count, const float* all_weights, int64_t panel, const Points& products,
                FetchQueue& fetches) const {
    const int64_t columns = RoundUp(ColumnsOf(panel), lanes_);
    const float* weights = all_weights + panel * width_ * tiling_.points() * tiling_.inputs();
    const float* end = all_weights + transform_.floats();
    for (int64_t point = 0; point < tiling_.points(); ++point) {
      const float* next = weights + tiling_.inputs() * columns;
      MultiplyPanel({.rows = count,
                     .columns = columns,
                     .depth = tiling_.inputs(),
                     .left = patches[point],
                     .left_stride = padded_inputs_,
                     .panel = weights,
                     .result = products[point],
                     .result_stride = product_width_,
                     .next_panel = next == end ? all_weights : next,
                     .fetches = &fetches});
      weights = next;
    }
  }

  // The corners of a tile's points together depend on each channel of each pixel of its patch, in any one column.
  bool IsPatchTame(const Points& tile) const {
    const int64_t last = PatchSide(tiling_.side()) - 1, last_row = last * (last + 1);
    return std::abs(*tile[0]) + std::abs(*tile[last]) + std::abs(*tile[last_row]) + std::abs(*tile[last_row + last]) <
           kHugePoint;
  }

  // The second point of the second row depends on each weight of its column, in any one tile.
  bool AreWeightsFinite(const Points& tile, int64_t columns) const {
    return AreFinite(tile[PatchSide(tiling_.side()) + 1], columns);
  }

  void SumPlainly(const Patch& tile, int64_t first_pixel, int64_t channel, const Buffers& buffers) const {
    for (int64_t y = tile.top; y < std::min(tile.top + tiling_.side(), tile.height); ++y) {
      for (int64_t x = tile.left; x < std::min(tile.left + tiling_.side(), tile.width); ++x) {
        plain_.Compute(buffers, first_pixel + y * tile.width + x, channel, tile.channels);
      }
    }
  }

  void TransformProducts(const Points& products, const TileBlock& block, int64_t panel, const Buffers& buffers) const {
    const int64_t channel = panel * width_;
    // A tile whose patch is not tame says nothing about the weights, but is summed plainly anyway.
    std::optional<bool> are_weights_finite;
    tiling_.ForEachTile(block, pixel_stride_, ColumnsOf(panel), [&](int64_t i, int64_t image, const Patch& tile) {
      const Points points = products + i * product_width_;
      const bool is_patch_tame = IsPatchTame(points);
      if (is_patch_tame && !are_weights_finite) are_weights_finite = AreWeightsFinite(points, tile.channels);
      if (!is_patch_tame || !*are_weights_finite) return SumPlainly(tile, image / pixel_stride_, channel, buffers);
      TransformTile(tiling_.side(), points, has_bias_ ? buffers.operand(kBias) + channel : nullptr,
                    has_residual_ ? buffers.operand(kResidual) + image + channel : nullptr, epilogue_, tile,
                    buffers.result() + image + channel);
    });
  }

  Tiling tiling_;
  PlainConv plain_;
  WeightTransform transform_;
  Epilogue epilogue_;
  bool has_bias_;
  bool has_residual_;
  int threads_;
  // Of the image that the result is some channels of.
  int64_t pixel_stride_;
  int64_t lanes_ = VectorLanes();
  int64_t width_ = PanelColumns();
  int64_t panels_ = CeilDiv(tiling_.outputs(), width_);
  int64_t padded_inputs_ = RoundUp(tiling_.inputs(), lanes_);
  int64_t product_width_ = std::min(width_, RoundUp(tiling_.outputs(), lanes_));
  int64_t blocks_ = 0;
  int64_t patch_stride_ = 0;
  int64_t product_stride_ = 0;
  // Weights that are not constant are transformed on each run.
  std::optional<Tensor> packed_;
};

}  // namespace

absl::Status SuitsWinograd(const Node& node) {
  if (!node.operand(kWeights)->constant() || !node.Is<FusedConv>()) ABSL_RETURN_IF_ERROR(NeedsKnownSizes(node));
  return Tiling::Of(node).status();
}

Kernel CompileWinograd(const Node& node, const CompileContext& context) {
  // It was chosen for large sizes, which these may not be.
  return Tiling::Of(node).ok() ? WinogradConv(node, context).ToKernel() : CompilePatchConv(node, context);
}

}  // namespace graphopt::onednn
