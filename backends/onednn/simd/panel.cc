#include "backends/onednn/simd/panel.h"

#include <algorithm>
#include <cstring>

#include "backends/onednn/simd/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/panel.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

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

HWY_INLINE hn::Vec<hn::RebindToUnsigned<Tag>> BfloatBits(Vec x) {
  const auto rounded = hn::DemoteTo(hn::Rebind<hwy::bfloat16_t, Tag>(), x);
  return hn::PromoteTo(hn::RebindToUnsigned<Tag>(), hn::BitCast(hn::Rebind<uint16_t, Tag>(), rounded));
}

void PairPanelHere(const float* panel, int64_t depth, int64_t width, void* pairs) {
  for (int64_t row = 0; row < depth; row += 2) {
    for (int64_t at = row * width; at < (row + 1) * width; at += kLanes) {
      const Vec second = row + 1 < depth ? Load(panel + at + width) : Splat(0);
      Store(hn::BitCast(Tag(), hn::Or(BfloatBits(Load(panel + at)), hn::ShiftLeft<16>(BfloatBits(second)))),
            static_cast<float*>(pairs) + at - row / 2 * width);
    }
  }
}

void PairRowsHere(const float* rows, int64_t stride, int64_t count, int64_t depth, float* pairs) {
  const hn::Rebind<hwy::bfloat16_t, Tag> narrow;
  auto* to = reinterpret_cast<hwy::bfloat16_t*>(pairs);
  for (int64_t row = 0; row < count; ++row, rows += stride, to += depth + depth % 2) {
    ForEachVector(depth, [&](int64_t at, int64_t lanes) HWY_ATTR {
      const auto rounded = hn::DemoteTo(narrow, Load(rows + at, lanes));
      lanes == kLanes ? hn::StoreU(rounded, narrow, to + at) : hn::StoreN(rounded, narrow, to + at, lanes + lanes % 2);
    });
  }
}

// What a panel holds, and how its elements are multiplied.
template <typename T>
struct Plainly {
  using Element = T;
  static HWY_INLINE Vec Add(Vec sum, Vec left, Vec right) { return hn::MulAdd(left, right, sum); }
};

struct ByEmulatedPairs {
  using Element = float;
  static HWY_INLINE Vec Add(Vec sum, Vec left, Vec right) {
    const hn::Repartition<hwy::bfloat16_t, Tag> halves;
    const auto a = hn::BitCast(halves, left), b = hn::BitCast(halves, right);
    sum = hn::MulAdd(hn::PromoteOddTo(Tag(), a), hn::PromoteOddTo(Tag(), b), sum);
    return hn::MulAdd(hn::PromoteEvenTo(Tag(), a), hn::PromoteEvenTo(Tag(), b), sum);
  }
};

// Highway has this instruction only in a further target, for which all kernels would be compiled once more.
#if HWY_TARGET == HWY_AVX3
struct ByNativePairs {
  using Element = float;
  static HWY_INLINE Vec Add(Vec sum, Vec left, Vec right) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
    return sum;
  }
};
#else
using ByNativePairs = ByEmulatedPairs;
#endif

// Without `kHasTaps` there is one, and no loop over them, which would cost every product a percent.
template <typename Way, bool kHasTaps, int kRows, int kVectors>
HWY_NOINLINE void MultiplyTile(const PanelProduct& p, int64_t first_row, const char* fetch, int64_t fetch_step) {
  Vec sums[kRows][kVectors];
  StartTile(p, first_row, sums);
  const int64_t left_stride = p.left_stride;
  const int64_t left_step = p.left_step;
  const auto* panel = static_cast<const Way::Element*>(p.panel);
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
        for (int v = 0; v < kVectors; ++v) sums[r][v] = Way::Add(sums[r][v], factor, row[v]);
      }
    }
  }
  FinishTile(p, first_row, sums);
}

template <typename Way, bool kHasTaps = false>
void MultiplyTiles(const PanelProduct& p) {
  WithConstant<kPanelVectors>((p.columns + kLanes - 1) / kLanes, [&](auto vectors) HWY_ATTR {
    ForEachTile<kPanelRows>(
        p.rows, p.panel, p.next_panel,
        (vectors * kLanes * int64_t{sizeof(typename Way::Element)} + p.next_parts - 1) / p.next_parts, p.depth * p.taps,
        [&](int64_t row, auto rows, const char* fetch, int64_t step) HWY_ATTR {
          if (p.fetches) p.fetches->Step();
          MultiplyTile<Way, kHasTaps, rows, decltype(vectors)::value>(p, row, fetch, step);
        });
  });
}

void MultiplyPanelHere(const PanelProduct& product) {
  if (product.taps != 1) return MultiplyTiles<Plainly<float>, true>(product);
  if (product.panel_type == DType::kFloat32) return MultiplyTiles<Plainly<float>>(product);
  if (product.pairs == Pairs::kNative) return MultiplyTiles<ByNativePairs>(product);
  if (product.pairs == Pairs::kEmulated) return MultiplyTiles<ByEmulatedPairs>(product);
  product.panel_type == DType::kBfloat16 ? MultiplyTiles<Plainly<hwy::bfloat16_t>>(product)
                                         : MultiplyTiles<Plainly<hwy::float16_t>>(product);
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
HWY_EXPORT(PairPanelHere);
HWY_EXPORT(PairRowsHere);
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

void PairPanel(const float* panel, int64_t depth, int64_t width, void* pairs) {
  HWY_DYNAMIC_DISPATCH(PairPanelHere)(panel, depth, width, pairs);
}

void PairRows(const float* rows, int64_t stride, int64_t count, int64_t depth, float* pairs) {
  HWY_DYNAMIC_DISPATCH(PairRowsHere)(rows, stride, count, depth, pairs);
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
