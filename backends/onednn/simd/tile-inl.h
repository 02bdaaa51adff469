// The two ends of a tile of a PanelProduct, whose sums are in registers. Highway includes this once for each
// instruction set, hence the toggling guard.
#if defined(GRAPHOPT_SIMD_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAPHOPT_SIMD_TILE_INL_H_
#undef GRAPHOPT_SIMD_TILE_INL_H_
#else
#define GRAPHOPT_SIMD_TILE_INL_H_
#endif

#include "backends/onednn/simd/epilogue-inl.h"
#include "backends/onednn/simd/panel.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {

// Six rows of this many vectors, one row of the panel and one broadcast fill the registers.
constexpr int kPanelVectors = HWY_REGISTERS >= 32 ? 4 : 2;

// Of the product's columns, only the last vector's may be fewer than its lanes.
template <int kRows, int kVectors>
HWY_INLINE void StartTile(const PanelProduct& p, int64_t first_row, Vec (&sums)[kRows][kVectors]) {
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    const Vec bias = p.bias ? Load(p.bias + v * kLanes, v == kVectors - 1 ? p.columns - v * kLanes : kLanes) : Splat(0);
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      sums[r][v] = bias;
      __builtin_prefetch((p.addend ? p.addend : p.result) + (first_row + r) * p.result_stride + v * kLanes, 1);
    }
  }
}

template <int kRows, int kVectors>
HWY_INLINE void FinishTile(const PanelProduct& p, int64_t first_row, const Vec (&sums)[kRows][kVectors]) {
  const int64_t last_lanes = p.columns - (kVectors - 1) * kLanes, stride = p.result_stride;
  const Clipper clip(*p.epilogue);
  float* const result = p.result + first_row * stride;
  const float* addend = p.addend ? p.addend + first_row * stride : nullptr;
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const int64_t at = r * stride + v * kLanes, lanes = v == kVectors - 1 ? last_lanes : kLanes;
      Store(clip(addend ? hn::Add(sums[r][v], Load(addend + at, lanes)) : sums[r][v]), result + at, lanes);
    }
  }
  p.epilogue->Finish(result, stride, kRows, p.columns);
}

// Calls body(std::integral_constant) with `count`, which is from 1 to kMost.
template <int kMost, typename Body>
HWY_INLINE void WithConstant(int64_t count, const Body& body) {
  if constexpr (kMost > 1) {
    if (count < kMost) return WithConstant<kMost - 1>(count, body);
  }
  body(std::integral_constant<int, kMost>());
}

// Calls tile(first row, rows as a constant, what to fetch, how far to go on in each of its `steps`). The tiles share
// the rows evenly, and each fetches its share of the panel at `next`, unless that is null.
template <int kMostRows, typename Tile>
HWY_INLINE void ForEachTile(int64_t rows, const void* panel, const void* next, int64_t step_bytes, int64_t steps,
                            const Tile& tile) {
  const int64_t tiles = (rows + kMostRows - 1) / kMostRows, step = next ? (step_bytes + tiles - 1) / tiles : 0;
  const int64_t short_rows = rows / tiles, long_tiles = rows - short_rows * tiles;
  const char* fetch = static_cast<const char*>(next ? next : panel);
  for (int64_t index = 0, row = 0; index < tiles; ++index, fetch += step * steps) {
    const int64_t count = short_rows + (index < long_tiles);
    WithConstant<kMostRows>(count, [&](auto constant) HWY_ATTR { tile(row, constant, fetch, step); });
    row += count;
  }
}

}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
