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

constexpr int64_t kGroup = 2 * kLanes;
constexpr int kMostWindows = 4;

template <int kBlock = 0>
HWY_INLINE void StoreInOrder(Ints lower, Ints upper, int32_t* to) {
  const hn::BlockDFromD<IntTag> block;
  hn::StoreU(hn::ExtractBlock<kBlock>(lower), block, to + 8 * kBlock);
  hn::StoreU(hn::ExtractBlock<kBlock>(upper), block, to + 8 * kBlock + 4);
  if constexpr (4 * (kBlock + 1) < kLanes) StoreInOrder<kBlock + 1>(lower, upper, to);
}

// One group of channels of `kCount` windows, of which the first lies `offset` bytes from the taps.
template <typename Code, bool kIsWhole, int kCount>
HWY_INLINE void SumGroup(const CodeWindows& w, int64_t offset, int64_t lanes, const int16_t* pairs,
                         const Ints (&starts)[2], int32_t* to, int64_t stride) {
  const hn::Rebind<Code, ShortTag> narrow;
  const auto load = [&](const uint8_t* from) HWY_ATTR {
    const auto* codes = reinterpret_cast<const Code*>(from);
    return hn::PromoteTo(ShortTag(), kIsWhole ? hn::LoadU(narrow, codes) : hn::LoadN(narrow, codes, lanes));
  };
  Ints lower[kCount], upper[kCount];
#pragma GCC unroll 4
  for (int i = 0; i < kCount; ++i) lower[i] = starts[0], upper[i] = starts[1];
  const int64_t step = w.step;
  for (const uint8_t *const *tap = w.taps, *const *end = tap + w.num_taps; tap != end; tap += 2, pairs += 2 * kGroup) {
    const Shorts lower_weights = hn::LoadU(ShortTag(), pairs), upper_weights = hn::LoadU(ShortTag(), pairs + kGroup);
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) {
      const Shorts a = load(tap[0] + offset + i * step), b = load(tap[1] + offset + i * step);
      lower[i] = Settled(hn::Add(lower[i], DotOfShorts(hn::InterleaveLower(ShortTag(), a, b), lower_weights)));
      upper[i] = Settled(hn::Add(upper[i], DotOfShorts(hn::InterleaveUpper(ShortTag(), a, b), upper_weights)));
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < kCount; ++i) StoreInOrder(lower[i], upper[i], to + i * stride);
}

template <typename Code>
HWY_FLATTEN void SumWindowsOf(const CodeWindows& given, const WindowWeights& weights, int32_t* sums, int64_t stride) {
  const CodeWindows w = given;
  for (int64_t channel = 0; channel < w.channels; channel += kGroup) {
    Ints starts[2];
    for (const int half : {0, 1}) {
      const int64_t at = channel + half * kLanes;
      starts[half] =
          hn::NegMulAdd(hn::Set(IntTag(), weights.zero), LoadWords(weights.sums + at), LoadWords(weights.offsets + at));
    }
    const int16_t* pairs = weights.pairs + channel * w.num_taps;
    const int64_t lanes = w.channels - channel;
    for (int64_t first = 0; first < w.count; first += lanes < kGroup ? 1 : kMostWindows) {
      const int64_t offset = first * w.step + channel;
      int32_t* const to = sums + first * stride + channel;
      if (lanes < kGroup) {
        SumGroup<Code, false, 1>(w, offset, lanes, pairs, starts, to, stride);
        continue;
      }
      WithConstant<kMostWindows>(w.count - first, [&](auto count) HWY_ATTR {
        SumGroup<Code, true, count>(w, offset, lanes, pairs, starts, to, stride);
      });
    }
  }
}

void SumCodeWindowsHere(const CodeWindows& windows, const WindowWeights& weights, int32_t* sums, int64_t stride) {
  windows.is_signed ? SumWindowsOf<int8_t>(windows, weights, sums, stride)
                    : SumWindowsOf<uint8_t>(windows, weights, sums, stride);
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
