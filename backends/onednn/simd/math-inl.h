// Elementary functions on vectors of floats, accurate to a few units in the last place of 1 or of the result. NaN gives
// NaN. Highway includes this once for each instruction set, hence the toggling guard.
#if defined(GRAPHOPT_SIMD_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAPHOPT_SIMD_MATH_INL_H_
#undef GRAPHOPT_SIMD_MATH_INL_H_
#else
#define GRAPHOPT_SIMD_MATH_INL_H_
#endif

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vec = hn::Vec<Tag>;
// Only instruction sets with vectors of a fixed size are compiled.
constexpr int64_t kLanes = HWY_MAX_LANES_D(Tag);

HWY_INLINE Vec Splat(float value) { return hn::Set(Tag(), value); }
HWY_INLINE Vec Load(const float* from) { return hn::LoadU(Tag(), from); }
HWY_INLINE void Store(Vec value, float* to) { hn::StoreU(value, Tag(), to); }
// At most `count` lanes; the others are read as zeros.
HWY_INLINE Vec Load(const float* from, int64_t count) {
  return count >= kLanes ? Load(from) : hn::LoadN(Tag(), from, count);
}
HWY_INLINE void Store(Vec value, float* to, int64_t count) {
  count >= kLanes ? Store(value, to) : hn::StoreN(value, Tag(), to, count);
}

// Calls body(offset, lanes) for each vector of a row, of which only the last has fewer than kLanes.
template <typename Body>
HWY_INLINE void ForEachVector(int64_t count, const Body& body) {
  int64_t offset = 0;
  for (; offset + kLanes <= count; offset += kLanes) body(offset, kLanes);
  if (offset < count) body(offset, count - offset);
}

HWY_INLINE Vec Clamp(Vec x, Vec low, Vec high) {
#if HWY_ARCH_X86
  // These instructions answer their second operand if either is NaN.
  return hn::Min(high, hn::Max(low, x));
#else
  x = hn::IfThenElse(hn::Lt(x, low), low, x);
  return hn::IfThenElse(hn::Gt(x, high), high, x);
#endif
}

// The coefficients start with the constant one.
template <typename... Rest>
HWY_INLINE Vec Polynomial(Vec x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat(first);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, Splat(first));
  }
}

// Adding this to a small float rounds it to an integer n, and leaves n + 126 in the low bits.
constexpr float kRounder = 0x1.8p23F + 126;

// 2^(n + fraction) for `rounded` = n + kRounder, -126 <= n <= 128 and |fraction| <= 1/2; 0 for the lowest n, since
// subnormals are slow. The bits make 2^(n - 1), so that 128 has an exponent too, and a minimax polynomial the rest.
HWY_INLINE Vec PowerOfTwo(Vec rounded, Vec fraction) {
  const Vec twice = Polynomial(fraction, 2.0F, 1.38629396F, 0.480444839F, 0.111014675F, 0.0193430408F, 0.00265294922F);
  return hn::Mul(twice, hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), rounded))));
}

HWY_INLINE Vec Exp(Vec x) {
  x = Clamp(x, Splat(-87.5F), Splat(89.0F));
  const Vec rounded = hn::MulAdd(x, Splat(1.44269502F), Splat(kRounder));
  const Vec n = hn::Sub(rounded, Splat(kRounder));
#if HWY_NATIVE_FMA
  // log2(e) is in two parts, since the error of one would grow with x.
  return PowerOfTwo(rounded, hn::MulAdd(x, Splat(1.92596303e-8F), hn::MulSub(x, Splat(1.44269502F), n)));
#else
  // Here products are rounded, so ln(2) is in two parts, of which the first multiplies exactly.
  const Vec rest = hn::MulAdd(n, Splat(2.12194440e-4F), hn::MulAdd(n, Splat(-0.693359375F), x));
  return PowerOfTwo(rounded, hn::Mul(rest, Splat(1.44269502F)));
#endif
}

// For -126 <= x <= 128.
HWY_INLINE Vec Exp2(Vec x) {
  const Vec rounded = hn::Add(x, Splat(kRounder));
  return PowerOfTwo(rounded, hn::Sub(x, hn::Sub(rounded, Splat(kRounder))));
}

HWY_INLINE Vec Sigmoid(Vec x) { return hn::Div(Splat(1), hn::Add(Splat(1), Exp(hn::Neg(x)))); }

HWY_INLINE Vec Tanh(Vec x) {
  // The Taylor series serves where the difference below would cancel.
  const Vec small = hn::Mul(x, Polynomial(hn::Mul(x, x), 1.0F, -1.0F / 3, 2.0F / 15, -17.0F / 315));
  const Vec large = hn::MulSub(Splat(2), Sigmoid(hn::Add(x, x)), Splat(1));
  return hn::IfThenElse(hn::Lt(hn::Abs(x), Splat(0.2F)), small, large);
}

}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
