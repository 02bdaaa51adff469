#include "backends/onednn/simd/panel.h"

#include <algorithm>
#include <cstring>

#include "backends/onednn/simd/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/panel.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

// Six rows of this many vectors, one row of the panel and one broadcast fill the registers.
constexpr int kPanelVectors = HWY_REGISTERS >= 32 ? 4 : 2;

int64_t LanesHere() { return kLanes; }
int64_t PanelColumnsHere() { return kPanelVectors * kLanes; }

void PackPanelHere(const void* matrix, int64_t row_stride, int64_t column_stride, int64_t depth, int64_t columns,
                   float scale, float* panel) {
  const int64_t width = (columns + kLanes - 1) / kLanes * kLanes;
  const auto address = [&](int64_t row, int64_t column) {
    return static_cast<const char*>(matrix) + (row * row_stride + column * column_stride) * int64_t{sizeof(float)};
  };
  // A cache line of each column at a time, so that a transposed matrix is read in order too.
  constexpr int64_t kBlock = 16;
  for (int64_t first = 0; first < depth; first += kBlock) {
    const int64_t end = std::min(first + kBlock, depth);
    if (column_stride == 1) {
      for (int64_t row = first; row < end; ++row)
        std::memcpy(panel + row * width, address(row, 0), columns * sizeof(float));
    } else if (row_stride == 1) {
      TransposeWords(address(first, 0), column_stride, panel + first * width, width, end - first, columns);
    } else {
      for (int64_t column = 0; column < columns; ++column) {
        for (int64_t row = first; row < end; ++row)
          std::memcpy(panel + row * width + column, address(row, column), sizeof(float));
      }
    }
    if (scale == 1 && columns == width) continue;
    for (float* row = panel + first * width; row != panel + end * width; row += width) {
      ForEachVector(columns, [&](int64_t at, int64_t lanes)
                                 HWY_ATTR { Store(hn::Mul(Load(row + at, lanes), Splat(scale)), row + at); });
    }
  }
}

template <typename T>
HWY_INLINE Vec LoadWide(const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return Load(from);
  } else {
    return hn::PromoteTo(Tag(), hn::LoadU(hn::Rebind<T, Tag>(), from));
  }
}

// It compares bits after the very conversions that a panel goes through, so nothing has to be assumed of them.
template <typename T>
bool HoldsExactly(const char* floats, int64_t count) {
  const hn::RebindToUnsigned<Tag> bits;
  for (int64_t at = 0; at < count; at += kLanes) {
    float lanes[kLanes] = {};
    const char* from = floats + at * sizeof(float);
    at + kLanes <= count ? std::memcpy(lanes, from, sizeof lanes)
                         : std::memcpy(lanes, from, (count - at) * sizeof(float));
    const Vec again = hn::PromoteTo(Tag(), hn::DemoteTo(hn::Rebind<T, Tag>(), Load(lanes)));
    if (!hn::AllTrue(bits, hn::Eq(hn::BitCast(bits, again), hn::BitCast(bits, Load(lanes))))) return false;
  }
  return true;
}

DType NarrowestExactTypeHere(const void* floats, int64_t count) {
  if (HoldsExactly<hwy::bfloat16_t>(static_cast<const char*>(floats), count)) return DType::kBfloat16;
  return HoldsExactly<hwy::float16_t>(static_cast<const char*>(floats), count) ? DType::kFloat16 : DType::kFloat32;
}

template <typename T>
void NarrowTo(const float* panel, int64_t count, T* narrow) {
  const hn::Rebind<T, Tag> tag;
  for (int64_t at = 0; at < count; at += kLanes) hn::StoreU(hn::DemoteTo(tag, Load(panel + at)), tag, narrow + at);
}

void NarrowPanelHere(const float* panel, int64_t count, DType type, void* narrow) {
  type == DType::kBfloat16 ? NarrowTo(panel, count, static_cast<hwy::bfloat16_t*>(narrow))
                           : NarrowTo(panel, count, static_cast<hwy::float16_t*>(narrow));
}

template <typename T>
void WidenFrom(const T* narrow, int64_t count, float* panel) {
  for (int64_t at = 0; at < count; at += kLanes) Store(LoadWide(narrow + at), panel + at);
}

void WidenPanelHere(const void* narrow, int64_t count, DType type, float* panel) {
  type == DType::kBfloat16 ? WidenFrom(static_cast<const hwy::bfloat16_t*>(narrow), count, panel)
                           : WidenFrom(static_cast<const hwy::float16_t*>(narrow), count, panel);
}

// Without `kHasTaps` there is one, and no loop over them, which would cost every product a percent.
template <typename T, bool kHasTaps, int kRows, int kVectors>
HWY_NOINLINE void MultiplyTile(const PanelProduct& p, int64_t first_row, const char* fetch, int64_t fetch_step) {
  const int64_t last_lanes = p.columns - (kVectors - 1) * kLanes;
  const auto lanes = [&](int v) { return v == kVectors - 1 ? last_lanes : kLanes; };
  const int64_t result_stride = p.result_stride;
  float* result = p.result + first_row * result_stride;
  Vec sums[kRows][kVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    const Vec bias = p.bias ? Load(p.bias + v * kLanes, lanes(v)) : Splat(0);
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      sums[r][v] = bias;
      __builtin_prefetch((p.addend ? p.addend : p.result) + (first_row + r) * result_stride + v * kLanes, 1);
    }
  }
  const int64_t left_stride = p.left_stride;
  const int64_t left_step = p.left_step;
  const T* panel = static_cast<const T*>(p.panel);
  for (int64_t tap = 0; tap < (kHasTaps ? p.taps : 1); ++tap) {
    const float* left = p.left + first_row * left_stride + tap * p.tap_step;
    for (const float* end = left + p.depth * left_step; left != end;
         left += left_step, panel += kVectors * kLanes, fetch += fetch_step) {
      __builtin_prefetch(fetch, 0, 2);
      Vec row[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) row[v] = LoadWide(panel + v * kLanes);
#pragma GCC unroll 6
      for (int r = 0; r < kRows; ++r) {
        const Vec factor = Splat(left[r * left_stride]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(factor, row[v], sums[r][v]);
      }
    }
  }
  const Clipper clip(*p.epilogue);
  const float* addend = p.addend ? p.addend + first_row * result_stride : nullptr;
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const int64_t at = r * result_stride + v * kLanes;
      Store(clip(addend ? hn::Add(sums[r][v], Load(addend + at, lanes(v))) : sums[r][v]), result + at, lanes(v));
    }
  }
  p.epilogue->Finish(result, result_stride, kRows, p.columns);
}

template <typename T, bool kHasTaps = false, int kVectors = kPanelVectors>
void MultiplyTiles(const PanelProduct& p) {
  if constexpr (kVectors > 1) {
    if (p.columns <= (kVectors - 1) * kLanes) return MultiplyTiles<T, kHasTaps, kVectors - 1>(p);
  }
  constexpr decltype(&MultiplyTile<T, kHasTaps, 1, kVectors>) kTiles[kPanelRows] = {
      MultiplyTile<T, kHasTaps, 1, kVectors>, MultiplyTile<T, kHasTaps, 2, kVectors>,
      MultiplyTile<T, kHasTaps, 3, kVectors>, MultiplyTile<T, kHasTaps, 4, kVectors>,
      MultiplyTile<T, kHasTaps, 5, kVectors>, MultiplyTile<T, kHasTaps, 6, kVectors>};
  // Each tile fetches its share of the next panel, and the tiles share the rows evenly.
  const int64_t tiles = (p.rows + kPanelRows - 1) / kPanelRows;
  const int64_t step = p.next_panel ? (kVectors * kLanes * int64_t{sizeof(T)} + tiles - 1) / tiles : 0;
  const char* fetch = static_cast<const char*>(p.next_panel ? p.next_panel : p.panel);
  const int64_t short_rows = p.rows / tiles;
  const int64_t long_tiles = p.rows - short_rows * tiles;
  for (int64_t tile = 0, row = 0; tile < tiles; ++tile, fetch += step * p.depth * p.taps) {
    const int64_t rows = short_rows + (tile < long_tiles);
    if (p.fetches) p.fetches->Step();
    kTiles[rows - 1](p, row, fetch, step);
    row += rows;
  }
}

void MultiplyPanelHere(const PanelProduct& product) {
  if (product.taps != 1) return MultiplyTiles<float, true>(product);
  if (product.panel_type == DType::kFloat32) return MultiplyTiles<float>(product);
  product.panel_type == DType::kBfloat16 ? MultiplyTiles<hwy::bfloat16_t>(product)
                                         : MultiplyTiles<hwy::float16_t>(product);
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(LanesHere);
HWY_EXPORT(PanelColumnsHere);
HWY_EXPORT(PackPanelHere);
HWY_EXPORT(NarrowestExactTypeHere);
HWY_EXPORT(NarrowPanelHere);
HWY_EXPORT(WidenPanelHere);
HWY_EXPORT(MultiplyPanelHere);

int64_t VectorLanes() { return HWY_DYNAMIC_DISPATCH(LanesHere)(); }
int64_t PanelColumns() { return HWY_DYNAMIC_DISPATCH(PanelColumnsHere)(); }

void PackPanel(const void* matrix, int64_t row_stride, int64_t column_stride, int64_t depth, int64_t columns,
               float scale, float* panel) {
  HWY_DYNAMIC_DISPATCH(PackPanelHere)(matrix, row_stride, column_stride, depth, columns, scale, panel);
}

DType NarrowestExactType(const void* floats, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(NarrowestExactTypeHere)(floats, count);
}

void NarrowPanel(const float* panel, int64_t count, DType type, void* narrow) {
  HWY_DYNAMIC_DISPATCH(NarrowPanelHere)(panel, count, type, narrow);
}

void WidenPanel(const void* narrow, int64_t count, DType type, float* panel) {
  HWY_DYNAMIC_DISPATCH(WidenPanelHere)(narrow, count, type, panel);
}

void ReadColumn(const void* top, DType type, int64_t stride, int64_t count, float* floats) {
  const auto read = [&]<typename T>(const T* from) {
    for (int64_t i = 0; i < count; ++i) floats[i] = hwy::ConvertScalarTo<float>(from[i * stride]);
  };
  if (type == DType::kBfloat16) return read(static_cast<const hwy::bfloat16_t*>(top));
  type == DType::kFloat16 ? read(static_cast<const hwy::float16_t*>(top)) : read(static_cast<const float*>(top));
}

void MultiplyPanel(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(MultiplyPanelHere)(product); }

}  // namespace graphopt::onednn
#endif
