// A CodeProduct as a matrix product, whose left factor has a row for each window. The sums of a few rows at a time are
// rescaled while they are in the cache. They are those of the bare codes, and the zero points follow from
//   sum (a - za)(b - zb) = sum ab - za sum b - zb sum (a - za).
//
// Without VNNI, the fast instruction adds two products in 16 bits. That is exact for most groups of codes, since those
// of a layer mostly lie near their zero point. The few others are left out, and multiplied apart.
#include <array>
#include <atomic>
#include <cstring>

#include "backends/onednn/codes/code_image.h"
#include "backends/onednn/codes/code_weights.h"
#include "backends/onednn/codes/rescaler.h"
#include "backends/onednn/matmul/matrix_product.h"
#include "backends/onednn/matmul/multiplier.h"
#include "ir/support/pages.h"

namespace graphopt::onednn {
namespace {

class DenseCodes {
 public:
  DenseCodes(const Node& node, const CompileContext& context)
      : image_(node),
        source_(node, context),
        weights_(context.weights.Once("weights", [&] { return CodeWeights(node, context); })),
        rescale_(node, node.As<CodeProduct>()->rescaling, weights_->columns, context),
        flip_(FlipOf(node.operand(kCodes))) {
    const CodeWeights& w = *weights_;
    // Narrow results are rescaled in whole rows.
    constexpr int64_t kWidestWhole = 192, kChunk = 64;
    chunk_ = w.tiles ? CodeWeights::kTileColumns
                     : (w.columns <= kWidestWhole ? RoundUp(w.columns, w.panel_columns) : kChunk);
    // The sums stay in the first-level cache, and the rows in the second.
    constexpr int64_t kCachedSums = 4096, kCachedRowBytes = int64_t{160} << 10U;
    const int64_t most_rows =
        w.tiles ? CodeWeights::kTileRows
                : std::max(std::min(kCachedSums / chunk_, kCachedRowBytes / w.padded_depth), 2 * kPanelRows);
    const int64_t products = image_.pixels() * w.columns * (w.depth + kChunk);
    const int threads = ThreadsForProduct(products / 2, w.columns * w.depth / 4, context.threads);
    grid_ = TaskGrid({image_.pixels(), w.columns, most_rows, 1, chunk_}, threads);
    if (w.tiles) tiles_.assign(threads, *w.tiles);
    gathers_ = !image_.y.is_plain() || !image_.x.is_plain() || w.depth != w.padded_depth || w.tiles;

    const int64_t rows = w.tiles ? CodeWeights::kTileRows : grid_.block_rows();
    const auto take = [&](int64_t bytes) {
      return std::exchange(share_bytes_, share_bytes_ + RoundUp(bytes, kBufferAlignment));
    };
    take(rows * chunk_ * int64_t{sizeof(int32_t)});
    row_sums_at_ = take(rows * int64_t{sizeof(int32_t)});
    gathered_at_ = take(gathers_ ? rows * w.padded_depth : 0);
    converted_at_ = take(rows * w.padded_depth * (!w.takes_any_codes ? 2 : (flip_ ? 1 : 0)));
    large_at_ = take(w.takes_any_codes ? 0 : MostLargeGroups(rows) * int64_t{sizeof(LargeGroup)});
    tiles_at_ = take(w.tiles ? w.tiles->scratch_bytes : 0);
  }

  int64_t scratch_bytes() const { return source_.scratch_bytes() + grid_.shares() * share_bytes_; }
  std::string implementation() const {
    if (weights_->tiles) return weights_->tiles->implementation;
    if (weights_->has_vnni) return "panels of codes, VNNI";
    return weights_->takes_any_codes ? "panels of codes, small weights" : "panels of codes, large ones apart";
  }

  absl::Status operator()(const Buffers& buffers) const {
    const CodeInput input = source_.Read(buffers, rescale_);
    std::atomic<bool> has_failed = false;
    Claims claims(grid_.work());
    ParallelFor(grid_.shares(), grid_.shares(), [&](int64_t /*begin*/, int64_t /*end*/, int share) {
      uint8_t* const own = static_cast<uint8_t*>(buffers.scratch) + source_.scratch_bytes() + share * share_bytes_;
      Left left{weights_->has_vnni ? Dot::kVnni : Dot::kBytes};
      // What fills up the rows meets no weights, but must not count as large.
      if (weights_->depth != weights_->padded_depth)
        std::memset(own + gathered_at_, input.zero, converted_at_ - gathered_at_);
      grid_.ForEachTask(claims, share, Claims::Whose::kAll, [&](const TaskGrid::Task& task) {
        if (task.starts_block) PrepareRows(input, task, own, left);
        if (!Sum(task, left, share, own)) has_failed = true;
        rescale_(buffers, {task.row,
                           task.rows,
                           task.column,
                           task.columns,
                           {TileView::Kind::kSums, own, chunk_},
                           reinterpret_cast<float*>(own),
                           chunk_,
                           input.scales});
      });
    });
    return has_failed ? absl::InternalError("oneDNN could not multiply codes") : absl::OkStatus();
  }

 private:
  // A block of rows, as unsigned codes that the kernel takes.
  struct Left {
    Dot dot;
    const uint8_t* rows = nullptr;
    int32_t zero = 0;
    int64_t num_large_groups = 0;
  };

  // More would take longer than widening all.
  int64_t MostLargeGroups(int64_t rows) const { return rows * weights_->padded_depth / 4 / 16; }

  // Once a share has widened a block, it widens the rest too.
  void PrepareRows(const CodeInput& input, const TaskGrid::Task& task, uint8_t* own, Left& left) const {
    const int64_t depth = weights_->depth, stride = weights_->padded_depth;
    if (gathers_) image_.GatherWindows(input.codes, input.zero, task.row, task.rows, own + gathered_at_, stride);
    const uint8_t* rows = gathers_ ? own + gathered_at_ : input.codes + task.row * stride;
    for (int64_t row = 0; !weights_->zeros.empty() && row < task.rows; ++row) {
      const uint8_t* const codes = rows + row * stride;
      const uint8_t flip = flip_;
      auto sum = static_cast<int32_t>(-depth * (input.zero ^ flip));
#pragma omp simd reduction(+ : sum)
      for (int64_t i = 0; i < depth; ++i) sum += codes[i] ^ flip;
      reinterpret_cast<int32_t*>(own + row_sums_at_)[row] = sum;
    }
    const CodeRows given{rows, task.rows, stride / 4, flip_};
    left = {left.dot, weights_->takes_any_codes && !flip_ ? rows : own + converted_at_, input.zero ^ flip_};
    if (weights_->takes_any_codes) return flip_ ? CopyCodes(given, own + converted_at_) : void();
    if (left.dot == Dot::kBytes) {
      // Leaves about as much room below the zero point as above.
      constexpr int32_t kShiftedZero = 80;
      const auto shift = static_cast<uint8_t>(std::max(left.zero - kShiftedZero, 0));
      const int64_t count = SplitCodes(given, shift, own + converted_at_,
                                       reinterpret_cast<LargeGroup*>(own + large_at_), MostLargeGroups(task.rows));
      if (count >= 0) return void(left = {left.dot, left.rows, left.zero - shift, count});
    }
    left.dot = Dot::kShorts;
    WidenCodes(given, own + converted_at_);
  }

  // Writes the sums to the start of `own`, and returns whether that worked.
  bool Sum(const TaskGrid::Task& task, const Left& left, int share, uint8_t* own) const {
    const CodeWeights& w = *weights_;
    auto* const sums = reinterpret_cast<int32_t*>(own);
    SumCorrection correction{task.rows, task.columns};
    if (w.tiles) {
      const std::array<const void*, 2> operands = {left.rows, w.PanelAt(task.column)};
      void* const result = sums;
      if (!tiles_[share].run({operands.data(), &result, own + tiles_at_}).ok()) return false;
      correction = {task.rows, task.columns, &w.offsets[task.column], w.sums + task.column, left.zero};
    }
    for (int64_t at = task.column, end = at + task.columns; !w.tiles && at < end; at += w.panel_columns) {
      const int64_t next = at + w.panel_columns < w.columns ? at + w.panel_columns : 0;
      MultiplyCodePanel({left.dot, task.rows, std::min(w.panel_columns, end - at), w.padded_depth / 4, left.rows,
                         w.padded_depth * (left.dot == Dot::kShorts ? 2 : 1), w.PanelAt(at), w.PanelAt(next),
                         &w.offsets[at], w.sums + at, left.zero, sums + (at - task.column), chunk_,
                         reinterpret_cast<const LargeGroup*>(own + large_at_), left.num_large_groups});
    }
    if (!w.zeros.empty()) {
      correction.row_sums = reinterpret_cast<const int32_t*>(own + row_sums_at_);
      correction.column_zeros = &w.zeros[task.column];
    }
    if (correction.offsets || correction.row_sums) CorrectSums(correction, sums, chunk_);
    return true;
  }

  CodeImage image_;
  CodeSource source_;
  std::shared_ptr<const CodeWeights> weights_;
  Rescaler rescale_;
  uint8_t flip_;
  bool gathers_ = false;
  // The columns of a task.
  int64_t chunk_ = 0;
  TaskGrid grid_;
  // For each share.
  std::vector<Kernel> tiles_;
  // The scratch memory of a share starts with its sums.
  int64_t row_sums_at_ = 0;
  int64_t gathered_at_ = 0;
  int64_t converted_at_ = 0;
  int64_t large_at_ = 0;
  int64_t tiles_at_ = 0;
  int64_t share_bytes_ = 0;
};

}  // namespace

Kernel CompileDenseCodes(const Node& node, const CompileContext& context) {
  const DenseCodes product(node, context);
  return {product.implementation(), product, product.scratch_bytes()};
}

}  // namespace graphopt::onednn
