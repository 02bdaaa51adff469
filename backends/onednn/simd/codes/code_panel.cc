#include "backends/onednn/simd/codes/code_panel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/codes/code_panel.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/codes/dots-inl.h"
#include "backends/onednn/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

struct ByVnni {
  static constexpr int kRows = 6;
  static constexpr int64_t kVectorBytes = 4 * kLanes;
  static HWY_INLINE Ints Weights(const int8_t* from) { return LoadWords(from); }
  static HWY_INLINE Ints Add(Ints sum, Ints left, Ints right) { return AddDotOfBytes(sum, left, right); }
};

struct BySmallBytes : ByVnni {
  // The ones take a register.
  static constexpr int kRows = HWY_REGISTERS >= 32 ? 6 : 5;
  static HWY_INLINE Ints Add(Ints sum, Ints left, Ints right) {
    return Settled(hn::Add(sum, DotOfShorts(DotOfBytePairs(left, right), hn::Set(ShortTag(), 1))));
  }
};

struct ByShorts {
  static constexpr int kRows = 6;
  static constexpr int64_t kVectorBytes = 2 * kLanes;
  static HWY_INLINE Ints Weights(const int8_t* from) {
    return hn::BitCast(IntTag(), hn::PromoteTo(ShortTag(), hn::LoadU(hn::Rebind<int8_t, ShortTag>(), from)));
  }
  static HWY_INLINE Ints Add(Ints sum, Ints left, Ints right) {
    return Settled(hn::Add(sum, DotOfShorts(hn::BitCast(ShortTag(), left), hn::BitCast(ShortTag(), right))));
  }
};

template <typename Way, int kRows, int kVectors>
HWY_NOINLINE void MultiplyCodeTile(const CodePanelProduct& p, const Ints* starts, int64_t first_row, const char* fetch,
                                   int64_t fetch_step) {
  Ints sums[kRows][kVectors];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = starts[i % kVectors];
  const int64_t stride = p.left_bytes;
  const int8_t* panel = p.panel;
  const uint8_t* left = p.left + first_row * stride;
  for (const uint8_t* end = left + 4 * p.groups; left != end; left += 4, fetch += fetch_step) {
    __builtin_prefetch(fetch, 0, 2);
    Ints weights[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v, panel += Way::kVectorBytes) weights[v] = Way::Weights(panel);
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      const Ints codes = SplatWord(left + r * stride);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[r][v] = Way::Add(sums[r][v], codes, weights[v]);
    }
  }
  const int64_t sums_stride = p.sums_stride;
  int32_t* const result = p.sums + first_row * sums_stride;
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i)
    hn::StoreU(sums[i / kVectors][i % kVectors], IntTag(), result + i / kVectors * sums_stride + i % kVectors * kLanes);
}

template <typename Way>
void MultiplyCodeTiles(const CodePanelProduct& p) {
  WithConstant<kPanelVectors>((p.columns + kLanes - 1) / kLanes, [&](auto vectors) HWY_ATTR {
    Ints starts[vectors];
    for (int v = 0; v < vectors; ++v) {
      starts[v] = hn::NegMulAdd(hn::Set(IntTag(), p.zero), LoadWords(p.column_sums + v * kLanes),
                                LoadWords(p.offsets + v * kLanes));
    }
    ForEachTile<Way::kRows>(p.rows, p.panel, p.next_panel, vectors * Way::kVectorBytes, p.groups,
                            [&](int64_t row, auto rows, const char* fetch, int64_t step) HWY_ATTR {
                              MultiplyCodeTile<Way, rows, decltype(vectors)::value>(p, starts, row, fetch, step);
                            });
  });
}

void MultiplyCodePanelHere(const CodePanelProduct& product) {
  if (product.dot == Dot::kVnni) return MultiplyCodeTiles<ByVnni>(product);
  product.dot == Dot::kSmallBytes ? MultiplyCodeTiles<BySmallBytes>(product) : MultiplyCodeTiles<ByShorts>(product);
}

void CorrectSumsHere(const SumCorrection& given, int32_t* sums, int64_t stride) {
  const SumCorrection c = given;
  for (int64_t row = 0; row < c.rows; ++row, sums += stride) {
    for (int64_t at = 0; at < c.columns; at += kLanes) {
      Ints sum = LoadWords(sums + at);
      if (c.offsets) {
        sum = hn::NegMulAdd(hn::Set(IntTag(), c.zero), LoadWords(c.column_sums + at),
                            hn::Add(sum, LoadWords(c.offsets + at)));
      }
      if (c.row_sums) sum = hn::NegMulAdd(hn::Set(IntTag(), c.row_sums[row]), LoadWords(c.column_zeros + at), sum);
      hn::StoreU(sum, IntTag(), sums + at);
    }
  }
}

void CopyCodesHere(const uint8_t* codes, int64_t count, uint8_t flip, bool widens, uint8_t* to) {
  const hn::Rebind<uint8_t, ShortTag> half;
  const auto copy = [&](int64_t at, auto loaded, int64_t lanes) HWY_ATTR {
    const auto flipped = hn::Xor(loaded, hn::Set(half, flip));
    auto* wide = reinterpret_cast<int16_t*>(to) + at;
    if (lanes == 2 * kLanes) {
      widens ? hn::StoreU(hn::PromoteTo(ShortTag(), flipped), ShortTag(), wide) : hn::StoreU(flipped, half, to + at);
    } else {
      widens ? hn::StoreN(hn::PromoteTo(ShortTag(), flipped), ShortTag(), wide, lanes)
             : hn::StoreN(flipped, half, to + at, lanes);
    }
  };
  int64_t at = 0;
  for (; at + 2 * kLanes <= count; at += 2 * kLanes) copy(at, hn::LoadU(half, codes + at), 2 * kLanes);
  if (at < count) copy(at, hn::LoadN(half, codes + at, count - at), count - at);
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(MultiplyCodePanelHere);
HWY_EXPORT(CorrectSumsHere);
HWY_EXPORT(CopyCodesHere);

void MultiplyCodePanel(const CodePanelProduct& product) { HWY_DYNAMIC_DISPATCH(MultiplyCodePanelHere)(product); }

void CorrectSums(const SumCorrection& correction, int32_t* sums, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(CorrectSumsHere)(correction, sums, stride);
}

void CopyCodes(const uint8_t* codes, int64_t count, uint8_t flip, bool widens, uint8_t* to) {
  HWY_DYNAMIC_DISPATCH(CopyCodesHere)(codes, count, flip, widens, to);
}

}  // namespace graphopt::onednn
#endif
