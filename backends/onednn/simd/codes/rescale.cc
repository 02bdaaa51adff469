#include "backends/onednn/simd/codes/rescale.h"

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

// For values within the range of codes. Adding 1.5 * 2^23 rounds them, and leaves the integer in the low bits.
constexpr float kIntegerRounder = 0x1.8p23F;

enum class Ending : uint8_t { kClipped, kRounded, kCoded };

template <Kind kFrom, Meeting kMeeting, Kind kOther, Ending kEnding>
HWY_NOINLINE HWY_FLATTEN void RescaleRows(const Rescale& given) {
  // Stores of bytes could change what `given` refers to.
  const Rescale r = given;
  const Reader<kFrom> read(r.from);
  const Reader<kOther> read_other(r.other);
  const Vec factor = Splat(r.factor), other_scale = Splat(r.other_scale), low = Splat(r.low), high = Splat(r.high);
  const auto value = [&](int64_t row, int64_t column, int64_t lanes) HWY_ATTR {
    const Vec scale = Load(r.scales + column, lanes);
    Vec x = hn::MulAdd(read(row * r.from.stride + column, lanes), kFrom == Kind::kSums ? hn::Mul(scale, factor) : scale,
                       Load(r.shifts + column, lanes));
    if constexpr (kMeeting != Meeting::kNone) {
      const Vec other = read_other(row * r.other.stride + column, lanes);
      x = kMeeting == Meeting::kAdds ? hn::MulAdd(other, other_scale, x) : hn::Mul(x, hn::Mul(other, other_scale));
    }
    return kEnding == Ending::kClipped ? Clamp(x, low, high) : ClampNumbers(x, low, high);
  };
  const Ints origin = hn::Sub(hn::BitCast(IntTag(), Splat(kIntegerRounder)), hn::Set(IntTag(), r.to.zero));
  for (int64_t row = 0; row < r.rows; ++row) {
    if constexpr (kEnding == Ending::kCoded) {
      uint8_t* const to = static_cast<uint8_t*>(r.to.data) + row * r.to.stride;
      const auto coded = [&](int64_t column, int64_t lanes) HWY_ATTR {
        return hn::Sub(hn::BitCast(IntTag(), hn::Add(value(row, column, lanes), Splat(kIntegerRounder))), origin);
      };
      const hn::Rebind<uint8_t, ShortTag> half;
      int64_t at = 0;
      for (; at + 2 * kLanes <= r.columns; at += 2 * kLanes) {
        const Shorts both = hn::OrderedDemote2To(ShortTag(), coded(at, kLanes), coded(at + kLanes, kLanes));
        hn::StoreU(hn::Xor(hn::DemoteTo(half, both), hn::Set(half, r.to.flip)), half, to + at);
      }
      ForEachVector(r.columns - at, [&](int64_t more, int64_t lanes) HWY_ATTR {
        const auto codes = hn::Xor(hn::DemoteTo(CodeTag(), coded(at + more, lanes)), hn::Set(CodeTag(), r.to.flip));
        lanes == kLanes ? hn::StoreU(codes, CodeTag(), to + at + more)
                        : hn::StoreN(codes, CodeTag(), to + at + more, lanes);
      });
    } else {
      float* const to = static_cast<float*>(r.to.data) + row * r.to.stride;
      ForEachVector(r.columns, [&](int64_t at, int64_t lanes) HWY_ATTR {
        const Vec x = value(row, at, lanes);
        Store(kEnding == Ending::kRounded ? hn::Round(x) : x, to + at, lanes);
      });
    }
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
