#include "backends/onednn/simd/codes/code_panel.h"

#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/codes/code_panel.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/codes/dots-inl.h"
#include "backends/onednn/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

constexpr int64_t kVectorBytes = 4 * kLanes;

// Each way multiplies a group in one or two halves, which each take a word of the row.
struct ByVnni {
  static constexpr int kRows = 6, kHalves = 1;
  static HWY_INLINE Ints Weights(Ints groups, int /*half*/) { return groups; }
  static HWY_INLINE Ints Add(Ints sum, Ints left, Ints right) { return AddDotOfBytes(sum, left, right); }
};

struct ByBytes : ByVnni {
  // The ones take a register.
  static constexpr int kRows = HWY_REGISTERS >= 32 ? 6 : 5;
  static HWY_INLINE Ints Add(Ints sum, Ints left, Ints right) {
    return Accumulate(sum, DotOfShorts(DotOfBytePairs(left, right), hn::Set(ShortTag(), 1)));
  }
};

struct ByShorts {
  static constexpr int kRows = 6, kHalves = 2;
  static HWY_INLINE Ints Weights(Ints groups, int half) {
    const Shorts pairs = hn::BitCast(ShortTag(), groups);
    return hn::BitCast(IntTag(), hn::ShiftRight<8>(half == 0 ? hn::ShiftLeft<8>(pairs) : pairs));
  }
  static HWY_INLINE Ints Add(Ints sum, Ints left, Ints right) {
    return Accumulate(sum, DotOfShorts(hn::BitCast(ShortTag(), left), hn::BitCast(ShortTag(), right)));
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
  for (const int8_t* end = panel + p.groups * kVectors * kVectorBytes; panel != end;
       panel += kVectors * kVectorBytes, fetch += fetch_step) {
    __builtin_prefetch(fetch, 0, 2);
#pragma GCC unroll 2
    for (int half = 0; half < Way::kHalves; ++half, left += 4) {
      Ints weights[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) weights[v] = Way::Weights(LoadWords(panel + v * kVectorBytes), half);
#pragma GCC unroll 6
      for (int r = 0; r < kRows; ++r) {
        const Ints codes = SplatWord(left + r * stride);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[r][v] = Way::Add(sums[r][v], codes, weights[v]);
      }
      // Loading the weights again takes no register meanwhile.
      asm("" : "+r"(panel));
    }
  }
  const int64_t sums_stride = p.sums_stride;
  int32_t* const result = p.sums + first_row * sums_stride;
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i)
    hn::StoreU(sums[i / kVectors][i % kVectors], IntTag(), result + i / kVectors * sums_stride + i % kVectors * kLanes);
}

template <int kVectors>
HWY_INLINE void AddLargeGroups(const CodePanelProduct& given) {
  const CodePanelProduct p = given;
  for (const LargeGroup *large = p.large_groups, *end = large + p.num_large_groups; large != end; ++large) {
    const Ints even = SplatWord(large->codes.data()), odd = SplatWord(&large->codes[2]);
    int32_t* const sums = p.sums + large->row * p.sums_stride;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const Ints groups = LoadWords(p.panel + (large->group * kVectors + v) * kVectorBytes);
      const Ints sum = ByShorts::Add(LoadWords(sums + v * kLanes), even, ByShorts::Weights(groups, 0));
      hn::StoreU(ByShorts::Add(sum, odd, ByShorts::Weights(groups, 1)), IntTag(), sums + v * kLanes);
    }
  }
}

template <typename Way>
void MultiplyCodeTiles(const CodePanelProduct& p) {
  WithConstant<kPanelVectors>((p.columns + kLanes - 1) / kLanes, [&](auto vectors) HWY_ATTR {
    Ints starts[vectors];
    for (int v = 0; v < vectors; ++v) {
      starts[v] = hn::NegMulAdd(hn::Set(IntTag(), p.zero), LoadWords(p.column_sums + v * kLanes),
                                LoadWords(p.offsets + v * kLanes));
    }
    ForEachTile<Way::kRows>(p.rows, p.panel, p.next_panel, vectors * kVectorBytes, p.groups,
                            [&](int64_t row, auto rows, const char* fetch, int64_t step) HWY_ATTR {
                              MultiplyCodeTile<Way, rows, decltype(vectors)::value>(p, starts, row, fetch, step);
                            });
    AddLargeGroups<vectors>(p);
  });
}

void MultiplyCodePanelHere(const CodePanelProduct& product) {
  if (product.dot == Dot::kVnni) return MultiplyCodeTiles<ByVnni>(product);
  product.dot == Dot::kBytes ? MultiplyCodeTiles<ByBytes>(product) : MultiplyCodeTiles<ByShorts>(product);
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

// Calls body(first group, number of groups, their codes) for each vector, for as long as it returns true.
template <typename Body>
HWY_INLINE bool ForEachGroups(const CodeRows& rows, const Body& body) {
  const auto flip = hn::Set(ByteTag(), rows.flip);
  const uint8_t* const codes = rows.codes;
  int64_t at = 0;
  const int64_t count = rows.rows * rows.groups;
  for (; at + kLanes <= count; at += kLanes) {
    if (!body(at, kLanes, hn::Xor(hn::LoadU(ByteTag(), codes + 4 * at), flip))) return false;
  }
  return at == count || body(at, count - at, hn::Xor(hn::LoadN(ByteTag(), codes + 4 * at, 4 * (count - at)), flip));
}

HWY_INLINE void StoreWords(auto words, uint8_t* to, int64_t count) {
  Store(hn::BitCast(Tag(), words), reinterpret_cast<float*>(to), count);
}

HWY_FLATTEN void CopyCodesHere(const CodeRows& rows, uint8_t* to) {
  ForEachGroups(rows, [&](int64_t at, int64_t lanes, auto codes) HWY_ATTR {
    StoreWords(codes, to + 4 * at, lanes);
    return true;
  });
}

HWY_FLATTEN void WidenCodesHere(const CodeRows& rows, uint8_t* to) {
  const hn::Repartition<uint16_t, Tag> halves;
  ForEachGroups(rows, [&](int64_t at, int64_t lanes, auto codes) HWY_ATTR {
    const Ints even = hn::BitCast(IntTag(), hn::And(hn::BitCast(halves, codes), hn::Set(halves, UINT8_MAX)));
    const Ints odd = hn::BitCast(IntTag(), hn::ShiftRight<8>(hn::BitCast(halves, codes)));
    StoreWords(hn::InterleaveWholeLower(IntTag(), even, odd), to + 8 * at, 2 * lanes);
    if (2 * lanes > kLanes)
      StoreWords(hn::InterleaveWholeUpper(IntTag(), even, odd), to + 8 * at + kVectorBytes, 2 * lanes - kLanes);
    return true;
  });
}

HWY_FLATTEN int64_t SplitCodesHere(const CodeRows& given, uint8_t shift, uint8_t* to, LargeGroup* large, int64_t most) {
  const CodeRows rows = given;
  const hn::Repartition<uint16_t, Tag> halves;
  const auto shifts = hn::Set(ByteTag(), shift);
  int64_t count = 0;
  const bool are_few = ForEachGroups(rows, [&](int64_t at, int64_t lanes, auto codes) HWY_ATTR {
    const Ints shifted = hn::BitCast(IntTag(), hn::SaturatedSub(codes, shifts));
    const auto pairs = hn::BitCast(halves, DotOfBytePairs(shifted, hn::BitCast(IntTag(), hn::Set(ByteTag(), 1))));
    const Ints excess = hn::Or(hn::BitCast(IntTag(), hn::SaturatedSub(pairs, hn::Set(halves, kLargestCodePair))),
                               hn::BitCast(IntTag(), hn::SaturatedSub(shifts, codes)));
    const auto fits = hn::Eq(excess, hn::Zero(IntTag()));
    StoreWords(hn::IfThenElseZero(fits, shifted), to + 4 * at, lanes);
    for (uint64_t left = ~hn::BitsFromMask(IntTag(), fits) & ((uint64_t{1} << lanes) - 1); left != 0;
         left &= left - 1) {
      if (count == most) return false;
      const auto group = static_cast<int32_t>(at + std::countr_zero(left)), groups = static_cast<int32_t>(rows.groups);
      const auto code = [&](int i) {
        return static_cast<int16_t>((rows.codes[int64_t{4} * group + i] ^ rows.flip) - shift);
      };
      large[count++] = {group / groups, group % groups, {code(0), code(2), code(1), code(3)}};
    }
    return true;
  });
  return are_few ? count : -1;
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(MultiplyCodePanelHere);
HWY_EXPORT(CorrectSumsHere);
HWY_EXPORT(CopyCodesHere);
HWY_EXPORT(WidenCodesHere);
HWY_EXPORT(SplitCodesHere);

void MultiplyCodePanel(const CodePanelProduct& product) { HWY_DYNAMIC_DISPATCH(MultiplyCodePanelHere)(product); }

void CorrectSums(const SumCorrection& correction, int32_t* sums, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(CorrectSumsHere)(correction, sums, stride);
}

void CopyCodes(const CodeRows& rows, uint8_t* to) { HWY_DYNAMIC_DISPATCH(CopyCodesHere)(rows, to); }
void WidenCodes(const CodeRows& rows, uint8_t* to) { HWY_DYNAMIC_DISPATCH(WidenCodesHere)(rows, to); }

int64_t SplitCodes(const CodeRows& rows, uint8_t shift, uint8_t* to, LargeGroup* large, int64_t most) {
  return HWY_DYNAMIC_DISPATCH(SplitCodesHere)(rows, shift, to, large, most);
}

}  // namespace graphopt::onednn
#endif
