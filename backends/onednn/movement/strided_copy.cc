#include "backends/onednn/movement/strided_copy.h"

#include <algorithm>
#include <cstdlib>

#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/rows.h"
#include "backends/onednn/simd/transpose.h"
#include "ir/ops/common/axes.h"
#include "lowering/layout/loops.h"

namespace graphopt::onednn {
namespace {

constexpr int64_t kTileBytes = 8192;
constexpr int64_t kTileSide = 32;

}  // namespace

StridedCopy::StridedCopy(int64_t element_bytes, const Sizes& sizes, const Sizes& from_strides, const Sizes& to_strides,
                         int threads)
    : run_bytes_(element_bytes) {
  threads_ = ThreadsFor(2 * element_bytes * Product(ToDims(sizes)).value(), threads);
  Sizes order = AllAxes(std::ssize(sizes));
  std::ranges::stable_sort(order, std::greater(), [&](int64_t axis) { return to_strides[axis]; });
  // Short contiguous axes make a run. Longer ones stay loops, which threads can share out.
  for (; !order.empty() && run_bytes_ < kTileBytes; order.pop_back()) {
    const int64_t axis = order.back();
    const bool is_contiguous = from_strides[axis] == to_strides[axis] && to_strides[axis] * element_bytes == run_bytes_;
    if (sizes[axis] != 1 && !is_contiguous) break;
    run_bytes_ *= sizes[axis];
  }
  const Loops merged = MergeLoops(order, sizes, {from_strides, to_strides});
  std::vector<Loop> loops;
  for (size_t i = merged.counts.size(); i-- > 0;)
    loops.push_back({merged.counts[i], merged.strides[0][i] * element_bytes, merged.strides[1][i] * element_bytes});
  loops.resize(std::max<size_t>(loops.size(), 2));
  // The columns are the innermost loop of the target, and the rows the innermost other one of the source.
  const auto rows = std::ranges::min_element(loops.begin() + 1, loops.end(), {},
                                             [](const Loop& loop) { return std::abs(loop.from); });
  columns_ = loops.front();
  rows_ = *rows;
  loops.erase(rows);
  loops.erase(loops.begin());
  const int64_t runs = std::max<int64_t>(kTileBytes / run_bytes_, 1);
  tile_columns_ = std::clamp<int64_t>(runs / std::min(rows_.count, kTileSide), 1, columns_.count);
  tile_rows_ = std::clamp<int64_t>(runs / tile_columns_, 1, rows_.count);
  outer_ = {{CeilDiv(columns_.count, tile_columns_), columns_.from * tile_columns_, columns_.to * tile_columns_},
            {CeilDiv(rows_.count, tile_rows_), rows_.from * tile_rows_, rows_.to * tile_rows_}};
  outer_.insert(outer_.end(), loops.begin(), loops.end());
  for (const Loop& loop : outer_) tiles_ *= loop.count;
}

void StridedCopy::CopyTile(const char* from, char* to, int64_t rows, int64_t columns) const {
  if (run_bytes_ == 4 && columns_.to == 4 && rows_.from == 4) {
    TransposeWords(from, columns_.from / 4, to, rows_.to / 4, rows, columns);
  } else if (columns >= rows || columns >= kTileSide) {
    for (int64_t i = 0; i < rows; ++i)
      CopyRuns(from + i * rows_.from, columns_.from, to + i * rows_.to, columns_.to, run_bytes_, columns);
  } else {
    for (int64_t i = 0; i < columns; ++i)
      CopyRuns(from + i * columns_.from, rows_.from, to + i * columns_.to, rows_.to, run_bytes_, rows);
  }
}

void StridedCopy::operator()(const void* from, void* to) const {
  ParallelFor(threads_, tiles_, [&](int64_t begin, int64_t end, int) {
    for (int64_t tile = begin; tile < end; ++tile) {
      int64_t from_offset = 0, to_offset = 0, rest = tile;
      for (const Loop& loop : outer_) {
        from_offset += rest % loop.count * loop.from;
        to_offset += rest % loop.count * loop.to;
        rest /= loop.count;
      }
      const int64_t column = tile % outer_[0].count * tile_columns_;
      const int64_t row = tile / outer_[0].count % outer_[1].count * tile_rows_;
      CopyTile(static_cast<const char*>(from) + from_offset, static_cast<char*>(to) + to_offset,
               std::min(tile_rows_, rows_.count - row), std::min(tile_columns_, columns_.count - column));
    }
  });
}

}  // namespace graphopt::onednn
