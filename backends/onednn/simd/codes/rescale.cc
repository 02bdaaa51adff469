#include "backends/onednn/simd/codes/rescale.h"

#include <array>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/codes/rescale.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/codes/dots-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

using Kind = TileView::Kind;
using CodeTag = hn::Rebind<uint8_t, Tag>;

template <Kind kKind>
class Reader {
 public:
  HWY_INLINE explicit Reader(const TileView& view)
      : data_(view.data), flip_(hn::Set(IntTag(), view.flip)), zero_(hn::Set(IntTag(), view.zero)) {}

  HWY_INLINE Vec operator()(int64_t at, int64_t lanes) const {
    if constexpr (kKind == Kind::kCodes) {
      const uint8_t* from = static_cast<const uint8_t*>(data_) + at;
      const auto codes = lanes >= kLanes ? hn::LoadU(CodeTag(), from) : hn::LoadN(CodeTag(), from, lanes);
      return hn::ConvertTo(Tag(), hn::Sub(hn::Xor(hn::PromoteTo(IntTag(), codes), flip_), zero_));
    } else {
      const Vec words = Load(static_cast<const float*>(data_) + at, lanes);
      return kKind == Kind::kSums ? hn::ConvertTo(Tag(), hn::BitCast(IntTag(), words)) : words;
    }
  }

 private:
  const void* data_;
  Ints flip_;
  Ints zero_;
};

HWY_INLINE Vec ClampNumbers(Vec x, Vec low, Vec high) {
#if HWY_ARCH_X86
  // This instruction answers its second operand if either is NaN.
  return hn::Min(hn::Max(x, low), high);
#else
  return hn::Min(hn::IfThenElse(hn::Gt(x, low), x, low), high);
#endif
}

// The nearest integer to x, or to `high` if that is less. NaN gives one that is no more than `low`, as does anything
// less.
HWY_INLINE Ints NearestUpTo(Vec x, [[maybe_unused]] Vec low, Vec high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // The instruction answers INT32_MIN for what it cannot convert, which Highway would take further ones to correct.
  Ints nearest;
  asm("vcvtps2dq %1, %0" : "=v"(nearest.raw) : "v"(hn::Min(high, x).raw));
  return nearest;
#else
  return hn::NearestInt(ClampNumbers(x, low, high));
#endif
}

// Turns vectors of integers into codes.
class Encoder {
 public:
  HWY_INLINE explicit Encoder(const Rescale& r)
      : zero_(hn::Set(ShortTag(), static_cast<int16_t>(r.to.zero))),
        lowest_(hn::Set(ByteTag(), static_cast<uint8_t>(std::nearbyint(r.low) + static_cast<float>(r.to.zero)))),
        flip_(hn::Set(ByteTag(), r.to.flip)) {}

  // The codes of all four, in order.
  HWY_INLINE hn::Vec<ByteTag> operator()(Ints a, Ints b, Ints c, Ints d) const {
    // Narrowing interleaves them by blocks of 128 bits.
    constexpr int kBlocks = kLanes / 4;
    static constexpr std::array kOrder = [] {
      std::array<int32_t, kLanes> order{};
      for (int i = 0; i < kLanes; ++i) order[i] = i % kBlocks * 4 + i / kBlocks;
      return order;
    }();
    const auto bytes = hn::ReorderDemote2To(ByteTag(), hn::SaturatedAdd(hn::ReorderDemote2To(ShortTag(), a, b), zero_),
                                            hn::SaturatedAdd(hn::ReorderDemote2To(ShortTag(), c, d), zero_));
    const Ints words = hn::BitCast(IntTag(), hn::Xor(hn::Max(bytes, lowest_), flip_));
    return hn::BitCast(ByteTag(), hn::TableLookupLanes(words, hn::SetTableIndices(IntTag(), kOrder.data())));
  }

 private:
  Shorts zero_;
  hn::Vec<ByteTag> lowest_;
  hn::Vec<ByteTag> flip_;
};

// Calls code(offset, lanes) for the integers of each vector of a row.
template <typename Code>
HWY_INLINE void EncodeRow(const Encoder& encode, int64_t count, uint8_t* to, const Code& code) {
  int64_t at = 0;
  for (; at + 4 * kLanes <= count; at += 4 * kLanes) {
    hn::StoreU(encode(code(at, kLanes), code(at + kLanes, kLanes), code(at + 2 * kLanes, kLanes),
                      code(at + 3 * kLanes, kLanes)),
               ByteTag(), to + at);
  }
  if (at + 2 * kLanes <= count) {
    const hn::Half<ByteTag> half;
    const Ints a = code(at, kLanes), b = code(at + kLanes, kLanes);
    hn::StoreU(hn::LowerHalf(half, encode(a, b, a, b)), half, to + at);
    at += 2 * kLanes;
  }
  ForEachVector(count - at, [&](int64_t more, int64_t lanes) HWY_ATTR {
    const Ints a = code(at + more, lanes);
    const auto codes = hn::ResizeBitCast(CodeTag(), encode(a, a, a, a));
    lanes == kLanes ? hn::StoreU(codes, CodeTag(), to + at + more)
                    : hn::StoreN(codes, CodeTag(), to + at + more, lanes);
  });
}

enum class Ending : uint8_t { kClipped, kRounded, kCoded };

template <Kind kFrom, Meeting kMeeting, Kind kOther, Ending kEnding>
HWY_NOINLINE HWY_FLATTEN void RescaleRows(const Rescale& given) {
  // Stores of bytes could change what `given` refers to.
  const Rescale r = given;
  const Reader<kFrom> read(r.from);
  const Reader<kOther> read_other(r.other);
  const Vec other_scale = Splat(r.other_scale), low = Splat(r.low), high = Splat(r.high);
  const auto value = [&](int64_t row, int64_t column, int64_t lanes) HWY_ATTR {
    const Vec x = hn::MulAdd(read(row * r.from.stride + column, lanes), Load(r.scales + column, lanes),
                             Load(r.shifts + column, lanes));
    if constexpr (kMeeting == Meeting::kNone) return x;
    const Vec other = read_other(row * r.other.stride + column, lanes);
    return kMeeting == Meeting::kAdds ? hn::MulAdd(other, other_scale, x) : hn::Mul(x, hn::Mul(other, other_scale));
  };
  if constexpr (kEnding == Ending::kCoded) {
    const Encoder encode(r);
    for (int64_t row = 0; row < r.rows; ++row) {
      EncodeRow(encode, r.columns, static_cast<uint8_t*>(r.to.data) + row * r.to.stride,
                [&](int64_t at, int64_t lanes) HWY_ATTR { return NearestUpTo(value(row, at, lanes), low, high); });
    }
    return;
  }
  for (int64_t row = 0; row < r.rows; ++row) {
    float* const to = static_cast<float*>(r.to.data) + row * r.to.stride;
    ForEachVector(r.columns, [&](int64_t at, int64_t lanes) HWY_ATTR {
      const Vec x = value(row, at, lanes);
      Store(kEnding == Ending::kRounded ? hn::Round(ClampNumbers(x, low, high)) : Clamp(x, low, high), to + at, lanes);
    });
  }
}

template <Kind kFrom, Meeting kMeeting, Kind kOther>
void RescaleMeeting(const Rescale& r) {
  if (r.to.kind == Kind::kCodes) return RescaleRows<kFrom, kMeeting, kOther, Ending::kCoded>(r);
  r.rounds ? RescaleRows<kFrom, kMeeting, kOther, Ending::kRounded>(r)
           : RescaleRows<kFrom, kMeeting, kOther, Ending::kClipped>(r);
}

// Only codes multiply.
template <Kind kFrom>
void RescaleFrom(const Rescale& r) {
  if (r.meeting == Meeting::kNone) return RescaleMeeting<kFrom, Meeting::kNone, Kind::kFloats>(r);
  if (r.meeting == Meeting::kMultiplies) return RescaleMeeting<kFrom, Meeting::kMultiplies, Kind::kCodes>(r);
  r.other.kind == Kind::kCodes ? RescaleMeeting<kFrom, Meeting::kAdds, Kind::kCodes>(r)
                               : RescaleMeeting<kFrom, Meeting::kAdds, Kind::kFloats>(r);
}

void RescaleTileHere(const Rescale& r) {
  if (r.from.kind == Kind::kSums) return RescaleFrom<Kind::kSums>(r);
  r.from.kind == Kind::kCodes ? RescaleFrom<Kind::kCodes>(r) : RescaleFrom<Kind::kFloats>(r);
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(RescaleTileHere);

void RescaleTile(const Rescale& rescale) { HWY_DYNAMIC_DISPATCH(RescaleTileHere)(rescale); }

}  // namespace graphopt::onednn
#endif
