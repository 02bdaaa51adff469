// The gradient of the weights of a 3x3 convolution, by the transpose of Winograd's algorithm. For each point, that of
// the transformed weights is a matrix product: of the transformed gradients of the tiles with their transformed
// patches, summed over the tiles.
#include "backends/onednn/conv/convolution.h"
#include "backends/onednn/conv/winograd_tiling.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/panel.h"
#include "backends/onednn/simd/rows.h"
#include "backends/onednn/simd/transpose.h"

namespace graphopt::onednn {
namespace {

// With fewer tiles in a block, transforming its products back would cost much beside making them.
constexpr int64_t kBlockTiles = 64;
// The result channels whose products stay in the second-level cache until they are transformed.
constexpr int64_t kRows = 32;

// The blocks of tiles are dealt into bands, each of which has sums of its own, and a task is one band for one panel of
// result channels. The products of each block are transformed back at once, so the sums are only as large as the
// weights. Until they are finished, the taps of each panel of image channels lie one after the other.
class WinogradWeightGrad {
 public:
  WinogradWeightGrad(const Node& node, const CompileContext& context)
      : tiling_(*Tiling::Of(node)), has_bias_(node.num_results() > 1), threads_(context.threads) {
    const int64_t blocks = CeilDiv(tiling_.tiles(), kBlockTiles);
    // Threads that share a band each transform its patches.
    bands_ = std::min(blocks >= 2 * threads_ ? threads_ : CeilDiv(threads_, output_panels_), tiling_.tiles());
    band_blocks_ = std::min(CeilDiv(blocks, bands_), tiling_.tiles() / bands_);
    block_ = CeilDiv(tiling_.tiles(), bands_ * band_blocks_);
  }

  Kernel ToKernel() const {
    const int64_t floats = threads_ * FloatsPerThread() + bands_ * outputs_ + (bands_ - 1) * WeightCount();
    return {tiling_.Name(), *this, floats * int64_t{sizeof(float)}};
  }

  absl::Status operator()(const Buffers& buffers) const {
    std::fill_n(BiasSums(buffers, 0), bands_ * outputs_, 0.0F);
    ParallelFor(threads_, bands_ * output_panels_, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t band = begin / output_panels_; band * output_panels_ < end; ++band) {
        const int64_t first = band * output_panels_;
        SumBand(buffers, band, std::max(begin - first, int64_t{0}) * width_, std::min((end - first) * width_, outputs_),
                Workspace(buffers, thread));
      }
    });
    if (bands_ > 1) {
      ParallelFor(threads_, outputs_, [&](int64_t begin, int64_t end, int thread) {
        for (int64_t input = 0; input < inputs_; input += width_)
          Finish(buffers, begin, end, input, Workspace(buffers, thread));
      });
    }
    if (has_bias_) FoldColumns(Fold::kSum, BiasSums(buffers, 0), bands_, outputs_, outputs_, 1, buffers.result(1));
    return absl::OkStatus();
  }

 private:
  int64_t WeightCount() const { return outputs_ * inputs_ * kTaps; }
  int64_t PanelStride() const { return block_ * width_ + kPointSkew; }
  int64_t ProductStride() const { return kRows * width_ + kPointSkew; }
  int64_t FloatsPerThread() const {
    return tiling_.points() * (ProductStride() + (1 + CeilDiv(inputs_, width_)) * PanelStride());
  }
  float* Workspace(const Buffers& buffers, int thread) const {
    return static_cast<float*>(buffers.scratch) + thread * FloatsPerThread();
  }
  float* BiasSums(const Buffers& buffers, int64_t band) const { return Workspace(buffers, threads_) + band * outputs_; }
  float* Sums(const Buffers& buffers, int64_t band, int64_t output, int64_t input) const {
    float* all = band == 0 ? buffers.result() : BiasSums(buffers, bands_) + (band - 1) * WeightCount();
    return all + (output * inputs_ + input) * kTaps;
  }

  // For the result channels from `begin` to `end`.
  void SumBand(const Buffers& buffers, int64_t band, int64_t begin, int64_t end, float* workspace) const {
    const Points products{workspace, ProductStride()};
    const Points gradients{products[tiling_.points()], PanelStride()};
    const auto patches = [&](int64_t input) {
      return Points{gradients[(1 + input / width_) * tiling_.points()], PanelStride()};
    };
    for (int64_t index = 0; index < band_blocks_; ++index) {
      const TileBlock block = tiling_.Block(band * band_blocks_ + index, bands_ * band_blocks_);
      for (int64_t input = 0; input < inputs_; input += width_)
        tiling_.TransformPatches(buffers.operand(0) + input, std::min(width_, inputs_ - input), block, patches(input));
      for (int64_t output = begin; output < end; output += width_) {
        const int64_t channels = std::min(width_, end - output);
        tiling_.ForEachTile(block, outputs_, channels, [&](int64_t i, int64_t image, const Patch& tile) {
          TransformTileGradient(tiling_.side(), buffers.operand(1) + image + output, tile, tiling_.zeros(),
                                gradients + i * width_, BiasSums(buffers, band) + output);
        });
        for (int64_t input = 0; input < inputs_; input += width_) {
          const int64_t columns = std::min(width_, inputs_ - input);
          FetchQueue fetches;
          if (output + channels == end && input + columns == inputs_) {
            const TileBlock next{block.first + block.count, block.count};
            tiling_.QueuePatches(buffers.operand(0), next, fetches);
            tiling_.QueueTiles(buffers.operand(1), outputs_, next, fetches);
          }
          fetches.SpreadOver(tiling_.points() * CeilDiv(channels, kPanelRows));
          for (int64_t first = 0; first < channels; first += kRows) {
            const int64_t rows = std::min(kRows, channels - first);
            Multiply(gradients + first, rows, patches(input), columns, block.count, products, fetches);
            for (int64_t row = 0; row < rows; ++row) {
              TransformKernelGradient(tiling_.side(), products + row * width_, columns, index > 0,
                                      Sums(buffers, band, output + first + row, input));
            }
          }
          if (bands_ == 1 && index + 1 == band_blocks_) Finish(buffers, output, output + channels, input, workspace);
        }
      }
    }
  }

  void Multiply(const Points& gradients, int64_t rows, const Points& patches, int64_t columns, int64_t tiles,
                const Points& products, FetchQueue& fetches) const {
    for (int64_t point = 0; point < tiling_.points(); ++point) {
      MultiplyPanel({.rows = rows,
                     .columns = RoundUp(columns, lanes_),
                     .depth = tiles,
                     .left = gradients[point],
                     .left_stride = 1,
                     .panel = patches[point],
                     .result = products[point],
                     .result_stride = width_,
                     .next_panel = patches[point + 1],
                     .fetches = &fetches,
                     .left_step = width_});
    }
  }

  // Adds up the bands for one panel of image channels, and puts the taps of each weight together.
  void Finish(const Buffers& buffers, int64_t begin, int64_t end, int64_t input, float* taps) const {
    const int64_t columns = std::min(width_, inputs_ - input);
    for (int64_t output = begin; output < end; ++output) {
      float* result = Sums(buffers, 0, output, input);
      std::copy_n(result, kTaps * columns, taps);
      for (int64_t band = 1; band < bands_; ++band) AddRow(Sums(buffers, band, output, input), kTaps * columns, taps);
      TransposeWords(taps, columns, result, kTaps, columns, kTaps);
    }
  }

  Tiling tiling_;
  bool has_bias_;
  int threads_;
  int64_t inputs_ = tiling_.inputs();
  int64_t outputs_ = tiling_.outputs();
  int64_t lanes_ = VectorLanes();
  int64_t width_ = PanelColumns();
  int64_t output_panels_ = CeilDiv(outputs_, width_);
  int64_t bands_ = 0;
  int64_t band_blocks_ = 0;
  // The most tiles that a block has.
  int64_t block_ = 0;
};

}  // namespace

Kernel CompileWinogradWeightGrad(const Node& node, const CompileContext& context) {
  return WinogradWeightGrad(node, context).ToKernel();
}

}  // namespace graphopt::onednn
