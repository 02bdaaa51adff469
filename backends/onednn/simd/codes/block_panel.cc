#include "backends/onednn/simd/codes/block_panel.h"

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/codes/block_panel.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/codes/dots-inl.h"
#include "backends/onednn/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

using Zeros = BlockPanelFormat::Zeros;
constexpr int64_t kWidth = kPanelVectors * kLanes;
constexpr int64_t kWordRowBytes = 4 * kWidth;

HWY_INLINE Vec ScalesOf(const uint8_t* block, int vector) {
  return hn::BitCast(Tag(), LoadWords(block + 4 * vector * kLanes));
}

template <int kBits>
HWY_INLINE Vec ZerosOf(Zeros zeros, const uint8_t* block, int vector) {
  if (zeros == Zeros::kUsual) return Splat(1 << (kBits - 1));
  if (zeros == Zeros::kFloats) return ScalesOf(block + kWordRowBytes, vector);
  const auto bytes = hn::LoadU(hn::Rebind<uint8_t, Tag>(), block + kWordRowBytes + vector * kLanes);
  return hn::ConvertTo(Tag(), hn::PromoteTo(IntTag(), bytes));
}

template <int kBits>
HWY_INLINE Vec CodeOf(Ints words, int index) {
  return hn::ConvertTo(Tag(), hn::And(hn::ShiftRightSame(words, index * kBits), hn::Set(IntTag(), (1 << kBits) - 1)));
}

HWY_INLINE Ints LowNibbles(Ints words) { return hn::And(words, hn::Set(IntTag(), 0x0F0F0F0F)); }
HWY_INLINE Ints HighNibbles(Ints words) { return LowNibbles(hn::ShiftRight<4>(words)); }

HWY_FLATTEN void RoundRowHere(const BlockPanelFormat& given, const float* row, int64_t count, float* rounded) {
  const BlockPanelFormat format = given;
  const hn::Rebind<int8_t, Tag> narrow;
  auto* const codes = reinterpret_cast<int8_t*>(rounded);
  float* notes = rounded + format.depth() / 4;
  const auto load = [&](int64_t at) HWY_ATTR { return at < count ? Load(row + at, count - at) : Splat(0); };
  for (int64_t first = 0; first < format.depth(); first += format.block_size, notes += 2) {
    // The sum is NaN unless the whole block is finite, and so then are the products.
    Vec most = Splat(0), sum = most;
    for (int64_t at = first; at < first + format.block_size; at += kLanes) most = hn::Max(most, hn::Abs(load(at)));
    const float largest = hn::ReduceMax(Tag(), most);
    // The inverse of less would overflow.
    const Vec inverse = Splat(largest > 0x1p-120F ? INT8_MAX / largest : 0);
    for (int64_t at = first; at < first + format.block_size; at += kLanes) {
      const Vec code = hn::Round(hn::Mul(load(at), inverse));
      sum = hn::Add(sum, code);
      hn::StoreU(hn::DemoteTo(narrow, hn::ConvertInRangeTo(IntTag(), code)), narrow, codes + at);
    }
    notes[0] = largest / INT8_MAX;
    notes[1] = hn::ReduceSum(Tag(), sum);
  }
  // The low nibbles of a word are its even codes, and the high ones its odd codes.
  const hn::Full128<int8_t> sixteen;
  const auto order = hn::Dup128VecFromValues(sixteen, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15);
  for (int64_t at = 0; format.bits == 4 && at < format.depth(); at += 16)
    hn::StoreU(hn::TableLookupBytes(hn::LoadU(sixteen, codes + at), order), sixteen, codes + at);
}

// Adds the products of one half of each byte of a row of words, and of the codes that go with it.
template <int kRows, int kVectors, typename Sum, typename Half, typename Add>
HWY_INLINE void AddHalves(const uint8_t* words, const uint8_t* codes, int64_t stride, const Half& half, const Add& add,
                          Sum (&sums)[kRows][kVectors]) {
  Ints weights[kVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) weights[v] = half(LoadWords(words + 4 * v * kLanes));
#pragma GCC unroll 4
  for (int r = 0; r < kRows; ++r) {
    const Ints left = SplatWord(codes + r * stride);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) sums[r][v] = add(sums[r][v], weights[v], left);
  }
}

// Calls body(row, vector) for each place of a tile.
template <int kRows, int kVectors, typename Body>
HWY_INLINE void ForEachPlace(const Body& body) {
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kVectors; ++i) body(i / kVectors, i % kVectors);
}

// Calls take(row, vector, sums, whether they are the first) with the products of `count` codes, at most 32, of which
// `words` hold the weights. Without VNNI, so many products of a nibble add up within 16 bits, and a byte is two
// nibbles.
template <int kBits, bool kHasVnni, int kRows, int kVectors, typename Take>
HWY_INLINE void DotOfCodes(const uint8_t* words, const uint8_t* codes, int64_t stride, int64_t count,
                           const Take& take) {
  using Sum = std::conditional_t<kHasVnni, Ints, Shorts>;
  const auto add = [](Sum sum, Ints weights, Ints left) HWY_ATTR {
    if constexpr (kHasVnni) {
      return AddDotOfBytes(sum, weights, left);
    } else {
      return Accumulate(sum, DotOfBytePairs(weights, left));
    }
  };
  const auto low = [](Ints bytes) HWY_ATTR { return kBits == 8 && kHasVnni ? bytes : LowNibbles(bytes); };
  const auto high = [](Ints bytes) HWY_ATTR { return HighNibbles(bytes); };
  const auto pass = [&](int16_t weight, const auto& first_half) HWY_ATTR {
    Sum sums[kRows][kVectors];
    ForEachPlace<kRows, kVectors>([&](int r, int v) HWY_ATTR { sums[r][v] = hn::Zero(hn::DFromV<Sum>()); });
    const uint8_t* row = words;
    for (const uint8_t* left = codes; left != codes + count; left += 32 / kBits, row += kWordRowBytes) {
      AddHalves(row, left, stride, first_half, add, sums);
      if constexpr (kBits == 4) AddHalves(row, left + 4, stride, high, add, sums);
    }
    ForEachPlace<kRows, kVectors>([&](int r, int v) HWY_ATTR {
      if constexpr (kHasVnni) {
        take(r, v, sums[r][v], true);
      } else {
        take(r, v, DotOfShorts(sums[r][v], hn::Set(ShortTag(), weight)), weight == 1);
      }
    });
  };
  pass(1, low);
  if constexpr (kBits == 8 && !kHasVnni) pass(16, high);
}

// Fetches a tile's share of what another panel has for one block.
HWY_INLINE void FetchShare(const char*& fetch, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += 64) __builtin_prefetch(fetch + at, 0, 2);
  fetch += bytes;
}

template <int kBits, bool kHasVnni, int kRows, int kVectors>
HWY_NOINLINE HWY_FLATTEN void MultiplyRoundedTile(const BlockPanelFormat& given, const PanelProduct& p,
                                                  int64_t first_row, const char* fetch, int64_t fetch_step) {
  const BlockPanelFormat format = given;
  const int64_t stride = p.left_stride, run = std::min<int64_t>(format.block_size, 32);
  const float* notes = p.left + first_row * stride + format.depth() / 4;
  const auto* codes = reinterpret_cast<const uint8_t*>(p.left + first_row * stride);
  const auto* words = static_cast<const uint8_t*>(p.panel);
  Vec totals[kRows][kVectors];
  StartTile(p, first_row, totals);
  for (int64_t index = 0; index < format.blocks; ++index, notes += 2) {
    FetchShare(fetch, fetch_step);
    const uint8_t* const block = std::exchange(words, words + format.header_bytes() * kWidth);
    for (int64_t done = 0; done < format.block_size; done += run, codes += run, words += run * kBits / 8 * kWidth) {
      // The zero points go with the first run.
      Vec zeros[kVectors];
      ForEachPlace<1, kVectors>(
          [&](int, int v) HWY_ATTR { zeros[v] = done == 0 ? ZerosOf<kBits>(format.zeros, block, v) : Splat(0); });
      const auto take = [&](int r, int v, Ints dot, bool is_first_pass) HWY_ATTR {
        Vec sum = hn::ConvertTo(Tag(), dot);
        if (is_first_pass) sum = hn::NegMulAdd(zeros[v], Splat(notes[r * stride + 1]), sum);
        totals[r][v] = hn::MulAdd(sum, hn::Mul(ScalesOf(block, v), Splat(notes[r * stride])), totals[r][v]);
      };
      DotOfCodes<kBits, kHasVnni, kRows, kVectors>(words, codes, 4 * stride, run, take);
    }
  }
  FinishTile(p, first_row, totals);
}

template <int kBits, int kRows, int kVectors>
HWY_NOINLINE HWY_FLATTEN void MultiplyFloatTile(const BlockPanelFormat& given, const PanelProduct& p, int64_t first_row,
                                                const char* fetch, int64_t fetch_step) {
  constexpr int kInWord = 32 / kBits;
  // One row alone would wait for each sum.
  constexpr int kChains = kRows == 1 ? 2 : 1;
  const BlockPanelFormat format = given;
  const int64_t stride = p.left_stride;
  const float* left = p.left + first_row * stride;
  const auto* words = static_cast<const uint8_t*>(p.panel);
  Vec totals[kRows][kVectors];
  StartTile(p, first_row, totals);
  for (int64_t index = 0; index < format.blocks; ++index) {
    FetchShare(fetch, fetch_step);
    const uint8_t* const block = std::exchange(words, words + format.header_bytes() * kWidth);
    Vec zeros[kVectors], sums[kChains * kRows][kVectors];
    ForEachPlace<1, kVectors>([&](int, int v) HWY_ATTR { zeros[v] = ZerosOf<kBits>(format.zeros, block, v); });
    ForEachPlace<kChains * kRows, kVectors>([&](int r, int v) HWY_ATTR { sums[r][v] = Splat(0); });
    for (const float* end = left + format.block_size; left != end; left += kInWord, words += kWordRowBytes) {
#pragma GCC unroll 32
      for (int i = 0; i < kInWord * kVectors; ++i) {
        const int at = i / kVectors, v = i % kVectors;
        const Vec weight = hn::Sub(CodeOf<kBits>(LoadWords(words + 4 * v * kLanes), at), zeros[v]);
        ForEachPlace<kRows, 1>([&](int r, int) HWY_ATTR {
          Vec& sum = sums[r + at % kChains][v];
          sum = hn::MulAdd(Splat(left[r * stride + at]), weight, sum);
        });
      }
    }
    ForEachPlace<kChains * kRows, kVectors>([&](int r, int v) HWY_ATTR {
      totals[r / kChains][v] = hn::MulAdd(sums[r][v], ScalesOf(block, v), totals[r / kChains][v]);
    });
  }
  FinishTile(p, first_row, totals);
}

// Calls tile(nibbles in a code, rows, vectors, first row, fetch, step), with constants for the first three.
template <typename Tile>
HWY_INLINE void ForEachBlockTile(const BlockPanelFormat& format, const PanelProduct& p, const Tile& tile) {
  WithConstant<2>(format.bits / 4, [&](auto nibbles) HWY_ATTR {
    WithConstant<kPanelVectors>((p.columns + kLanes - 1) / kLanes, [&](auto vectors) HWY_ATTR {
      ForEachTile<kBlockTileRows>(p.rows, p.panel, p.next_panel, format.block_bytes() * kWidth, format.blocks,
                                  [&](int64_t row, auto rows, const char* fetch, int64_t step)
                                      HWY_ATTR { tile(nibbles, rows, vectors, row, fetch, step); });
    });
  });
}

void MultiplyRoundedRowsHere(const BlockPanelFormat& format, const PanelProduct& p, bool has_vnni) {
  ForEachBlockTile(format, p, [&](auto nibbles, auto rows, auto vectors, auto... rest) HWY_ATTR {
    // Only these targets can have it.
    constexpr bool kMayHaveVnni = HWY_ARCH_X86 && kLanes >= 8;
    has_vnni ? MultiplyRoundedTile<4 * nibbles, kMayHaveVnni, rows, vectors>(format, p, rest...)
             : MultiplyRoundedTile<4 * nibbles, false, rows, vectors>(format, p, rest...);
  });
}

void MultiplyFloatRowsHere(const BlockPanelFormat& format, const PanelProduct& p) {
  ForEachBlockTile(format, p, [&](auto nibbles, auto rows, auto vectors, auto... rest) HWY_ATTR {
    MultiplyFloatTile<4 * nibbles, rows, vectors>(format, p, rest...);
  });
}

template <int kBits>
void UnpackPanelOf(const BlockPanelFormat& format, const uint8_t* block, int64_t blocks, int64_t width, float* floats) {
  constexpr int kInWord = 32 / kBits;
  for (; blocks > 0; --blocks, block += format.block_bytes() * kWidth, floats += format.block_size * width) {
    for (int v = 0; v * kLanes < width; ++v) {
      const Vec scales = ScalesOf(block, v), zeros = ZerosOf<kBits>(format.zeros, block, v);
      const uint8_t* words = block + format.header_bytes() * kWidth + 4 * v * kLanes;
      for (int64_t row = 0, end = format.block_size; row < end; row += kInWord, words += kWordRowBytes) {
        const Ints loaded = LoadWords(words);
#pragma GCC unroll 8
        for (int i = 0; i < kInWord; ++i)
          Store(hn::Mul(hn::Sub(CodeOf<kBits>(loaded, i), zeros), scales), floats + (row + i) * width + v * kLanes);
      }
    }
  }
}

void UnpackPanelHere(const BlockPanelFormat& format, const void* panel, int64_t blocks, int64_t columns,
                     float* floats) {
  const auto unpack = format.bits == 4 ? UnpackPanelOf<4> : UnpackPanelOf<8>;
  unpack(format, static_cast<const uint8_t*>(panel), blocks, (columns + kLanes - 1) / kLanes * kLanes, floats);
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(RoundRowHere);
HWY_EXPORT(MultiplyRoundedRowsHere);
HWY_EXPORT(MultiplyFloatRowsHere);
HWY_EXPORT(UnpackPanelHere);

void RoundRow(const BlockPanelFormat& format, const float* row, int64_t count, float* rounded) {
  HWY_DYNAMIC_DISPATCH(RoundRowHere)(format, row, count, rounded);
}

void MultiplyRoundedRows(const BlockPanelFormat& format, const PanelProduct& product, bool has_vnni) {
  HWY_DYNAMIC_DISPATCH(MultiplyRoundedRowsHere)(format, product, has_vnni);
}

void MultiplyFloatRows(const BlockPanelFormat& format, const PanelProduct& product) {
  HWY_DYNAMIC_DISPATCH(MultiplyFloatRowsHere)(format, product);
}

void UnpackPanel(const BlockPanelFormat& format, const void* panel, int64_t blocks, int64_t columns, float* floats) {
  HWY_DYNAMIC_DISPATCH(UnpackPanelHere)(format, panel, blocks, columns, floats);
}

}  // namespace graphopt::onednn
#endif
