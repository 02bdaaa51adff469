#include "backends/onednn/simd/codes/code_windows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/codes/code_windows.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/codes/dots-inl.h"
#include "backends/onednn/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

constexpr int64_t kGroup = 4 * kLanes;
constexpr int kMostWindows = HWY_REGISTERS >= 32 ? 4 : 2;

template <int kBlock = 0>
HWY_INLINE void StorePart(Ints part, int32_t* to) {
  hn::StoreU(hn::ExtractBlock<kBlock>(part), hn::BlockDFromD<IntTag>(), to + 16 * kBlock);
  if constexpr (4 * (kBlock + 1) < kLanes) StorePart<kBlock + 1>(part, to);
}

enum class Reading : uint8_t { kPlainly, kFlipped, kPartly };

// One group of channels, for some taps. The first window lies `offset` bytes from them.
struct GroupTaps {
  const uint8_t* const* first;
  const uint8_t* const* last;
  int64_t offset;
  const int8_t* nibbles;
};

// Calls take(window, part, sums) for `kCount` windows.
template <Reading kReading, int kCount, typename Take>
HWY_INLINE void SumTaps(const CodeWindows& w, GroupTaps taps, const Take& take) {
  const auto flip = hn::Set(ByteTag(), w.is_signed ? 0x80 : 0);
  const auto load = [&](const uint8_t* from) HWY_ATTR {
    if constexpr (kReading == Reading::kPartly) return hn::Xor(hn::LoadN(ByteTag(), from, w.channels), flip);
    return kReading == Reading::kFlipped ? hn::Xor(hn::LoadU(ByteTag(), from), flip) : hn::LoadU(ByteTag(), from);
  };
  // The lows of both parts, and then the highs.
  Shorts sums[kCount][4];
  const auto add_two = [&](bool are_first) HWY_ATTR {
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) {
      const auto a = load(taps.first[0] + taps.offset + i * w.step), b = load(taps.first[1] + taps.offset + i * w.step);
      const Ints pairs[2] = {hn::BitCast(IntTag(), hn::InterleaveLower(ByteTag(), a, b)),
                             hn::BitCast(IntTag(), hn::InterleaveUpper(ByteTag(), a, b))};
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) {
        const Shorts term = DotOfBytePairs(pairs[j % 2], LoadWords(taps.nibbles + j * kGroup));
        sums[i][j] = are_first ? term : Accumulate(sums[i][j], term);
      }
    }
    taps.first += 2;
    taps.nibbles += 4 * kGroup;
  };
  add_two(true);
  while (taps.first != taps.last) add_two(false);
  const Shorts places = hn::BitCast(ShortTag(), hn::Set(IntTag(), 0x00100001));
#pragma GCC unroll 8
  for (int at = 0; at < 2 * kCount; ++at) {
    const Shorts lows = sums[at / 2][at % 2], highs = sums[at / 2][2 + at % 2];
    take(at / 2, at % 2 * 2, DotOfShorts(hn::InterleaveLower(ShortTag(), lows, highs), places));
    take(at / 2, at % 2 * 2 + 1, DotOfShorts(hn::InterleaveUpper(ShortTag(), lows, highs), places));
  }
}

template <Reading kReading>
HWY_NOINLINE HWY_FLATTEN void SumWindowsBy(const CodeWindows& windows, const WindowWeights& given, int32_t* sums,
                                           int64_t stride) {
  const CodeWindows w = windows;
  const WindowWeights weights = given;
  for (int64_t group = 0; group * kGroup < w.channels; ++group) {
    Ints starts[4];
    for (int part = 0; part < 4; ++part) {
      const int64_t at = group * kGroup + part * kLanes;
      starts[part] =
          hn::NegMulAdd(hn::Set(IntTag(), weights.zero), LoadWords(weights.sums + at), LoadWords(weights.offsets + at));
    }
    const int64_t channel = FirstOfGroup(group, w.channels, kLanes);
    const auto taps_from = [&](int64_t tap, int64_t window) {
      return GroupTaps{w.taps + tap, w.taps + std::min(tap + weights.taps_at_once, w.num_taps),
                       window * w.step + channel, weights.nibbles + (group * w.num_taps + tap) * 2 * kGroup};
    };
    const bool is_one_go = w.num_taps <= weights.taps_at_once;
    for (int64_t first = 0; is_one_go && first < w.count; first += kMostWindows) {
      WithConstant<kMostWindows>(w.count - first, [&](auto count) HWY_ATTR {
        SumTaps<kReading, count>(w, taps_from(0, first), [&](int window, int part, Ints sum) HWY_ATTR {
          StorePart(hn::Add(sum, starts[part]), sums + (first + window) * stride + channel + 4 * part);
        });
      });
    }
    for (int64_t window = 0; !is_one_go && window < w.count; ++window) {
      Ints totals[4] = {starts[0], starts[1], starts[2], starts[3]};
      for (int64_t tap = 0; tap < w.num_taps; tap += weights.taps_at_once) {
        SumTaps<kReading, 1>(w, taps_from(tap, window),
                             [&](int, int part, Ints sum) HWY_ATTR { totals[part] = hn::Add(totals[part], sum); });
      }
      for (int part = 0; part < 4; ++part) StorePart(totals[part], sums + window * stride + channel + 4 * part);
    }
  }
}

void SumCodeWindowsHere(const CodeWindows& windows, const WindowWeights& weights, int32_t* sums, int64_t stride) {
  if (windows.channels < kGroup) return SumWindowsBy<Reading::kPartly>(windows, weights, sums, stride);
  windows.is_signed ? SumWindowsBy<Reading::kFlipped>(windows, weights, sums, stride)
                    : SumWindowsBy<Reading::kPlainly>(windows, weights, sums, stride);
}

void MaxOfCodeWindowsHere(const CodeWindows& given, uint8_t* result) {
  const CodeWindows w = given;
  const auto flip = hn::Set(ByteTag(), w.is_signed ? 0x80 : 0);
  for (int64_t window = 0; window < w.count; ++window, result += w.channels) {
    for (int64_t channel = 0; channel < w.channels; channel += 4 * kLanes) {
      const int64_t lanes = w.channels - channel;
      const bool is_whole = lanes >= 4 * kLanes;
      auto most = hn::Zero(ByteTag());
      for (int64_t tap = 0; tap < w.num_taps; ++tap) {
        const uint8_t* from = w.taps[tap] + window * w.step + channel;
        most = hn::Max(most, hn::Xor(is_whole ? hn::LoadU(ByteTag(), from) : hn::LoadN(ByteTag(), from, lanes), flip));
      }
      is_whole ? hn::StoreU(hn::Xor(most, flip), ByteTag(), result + channel)
               : hn::StoreN(hn::Xor(most, flip), ByteTag(), result + channel, lanes);
    }
  }
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(SumCodeWindowsHere);
HWY_EXPORT(MaxOfCodeWindowsHere);

void SumCodeWindows(const CodeWindows& windows, const WindowWeights& weights, int32_t* sums, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(SumCodeWindowsHere)(windows, weights, sums, stride);
}

void MaxOfCodeWindows(const CodeWindows& windows, uint8_t* result) {
  HWY_DYNAMIC_DISPATCH(MaxOfCodeWindowsHere)(windows, result);
}

}  // namespace graphopt::onednn
#endif
