#include "backends/onednn/simd/codes/conversions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/codes/conversions.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

template <typename Code>
HWY_INLINE Vec LoadCodes(const uint8_t* from, int64_t lanes) {
  const hn::Rebind<Code, Tag> narrow;
  const auto* codes = reinterpret_cast<const Code*>(from);
  const auto loaded = lanes >= kLanes ? hn::LoadU(narrow, codes) : hn::LoadN(narrow, codes, lanes);
  return hn::ConvertTo(Tag(), hn::PromoteTo(hn::RebindToSigned<Tag>(), loaded));
}

// Calls body(a value of the codes' type, offset, lanes, scales, zero points) for each vector.
template <typename Body>
HWY_INLINE void ForEachCoded(const Coding& coding, int64_t count, const Body& body) {
  const auto run = [&]<typename Code>(Code code) HWY_ATTR {
    const uint8_t* zeros = coding.zero_points;
    if (coding.varies) {
      ForEachVector(count, [&](int64_t at, int64_t lanes) HWY_ATTR {
        body(code, at, lanes, Load(coding.scales + at, lanes), zeros ? LoadCodes<Code>(zeros + at, lanes) : Splat(0));
      });
      return;
    }
    const Vec scale = Splat(*coding.scales), zero = Splat(zeros ? static_cast<Code>(*zeros) : 0);
    ForEachVector(count, [&](int64_t at, int64_t lanes) HWY_ATTR { body(code, at, lanes, scale, zero); });
  };
  coding.is_signed ? run(int8_t{}) : run(uint8_t{});
}

HWY_FLATTEN void QuantizeHere(const Coding& coding, const float* x, int64_t count, uint8_t* codes) {
  ForEachCoded(coding, count, [=]<typename Code>(Code, int64_t at, int64_t lanes, Vec scale, Vec zero) HWY_ATTR {
    const Vec rounded = hn::Add(hn::Round(hn::Div(Load(x + at, lanes), scale)), zero);
    // Both conversions saturate.
    const auto wide =
        hn::ConvertTo(hn::RebindToSigned<Tag>(), hn::IfThenElse(hn::IsNaN(rounded), Splat(INT8_MIN), rounded));
    const hn::Rebind<Code, Tag> narrow;
    auto* to = reinterpret_cast<Code*>(codes) + at;
    lanes >= kLanes ? hn::StoreU(hn::DemoteTo(narrow, wide), narrow, to)
                    : hn::StoreN(hn::DemoteTo(narrow, wide), narrow, to, lanes);
  });
}

HWY_FLATTEN void DequantizeHere(const Coding& coding, const uint8_t* codes, int64_t count, float* y) {
  ForEachCoded(coding, count, [=]<typename Code>(Code, int64_t at, int64_t lanes, Vec scale, Vec zero) HWY_ATTR {
    Store(hn::Mul(hn::Sub(LoadCodes<Code>(codes + at, lanes), zero), scale), y + at, lanes);
  });
}

HWY_FLATTEN Interval IntervalAroundZeroHere(const float* x, int64_t count) {
  Vec least = Splat(0), most = least;
  ForEachVector(count, [&](int64_t at, int64_t lanes) HWY_ATTR {
    const Vec loaded = Load(x + at, lanes);
    const Vec numbers = hn::IfThenZeroElse(hn::IsNaN(loaded), loaded);
    least = hn::Min(least, numbers);
    most = hn::Max(most, numbers);
  });
  return {hn::ReduceMin(Tag(), least), hn::ReduceMax(Tag(), most)};
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(QuantizeHere);
HWY_EXPORT(DequantizeHere);
HWY_EXPORT(IntervalAroundZeroHere);

void Quantize(const Coding& coding, const float* x, int64_t count, uint8_t* codes) {
  HWY_DYNAMIC_DISPATCH(QuantizeHere)(coding, x, count, codes);
}

void Dequantize(const Coding& coding, const uint8_t* codes, int64_t count, float* y) {
  HWY_DYNAMIC_DISPATCH(DequantizeHere)(coding, codes, count, y);
}

Interval IntervalAroundZero(const float* x, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(IntervalAroundZeroHere)(x, count);
}

}  // namespace graphopt::onednn
#endif
