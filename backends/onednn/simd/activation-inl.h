// Activation on vectors. Highway includes this once for each instruction set, hence the toggling guard.
#if defined(GRAPHOPT_SIMD_ACTIVATION_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAPHOPT_SIMD_ACTIVATION_INL_H_
#undef GRAPHOPT_SIMD_ACTIVATION_INL_H_
#else
#define GRAPHOPT_SIMD_ACTIVATION_INL_H_
#endif

#include <cmath>

#include "backends/onednn/simd/math-inl.h"
#include "lowering/fusion/activation.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {

// A kernel clips its results while they are in registers, which does nothing unless the activation is a Clip, and then
// calls FinishActivation on what it has stored.
struct Clipper {
  HWY_INLINE explicit Clipper(const Activation& activation)
      : low(Splat(activation.kind == Activation::Kind::kClip ? activation.alpha : -HUGE_VALF)),
        high(Splat(activation.kind == Activation::Kind::kClip ? activation.beta : HUGE_VALF)) {}

  HWY_INLINE Vec operator()(Vec x) const { return Clamp(x, low, high); }

  Vec low;
  Vec high;
};

HWY_NOINLINE inline void ApplyInPlace(const Activation& activation, float* data, int64_t stride, int64_t rows,
                                      int64_t columns) {
  const auto map = [&](auto function) HWY_ATTR {
    for (float* row = data; row != data + rows * stride; row += stride) {
      ForEachVector(columns, [&](int64_t at, int64_t lanes)
                                 HWY_ATTR { Store(function(Load(row + at, lanes)), row + at, lanes); });
    }
  };
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  switch (activation.kind) {
    case Activation::Kind::kNone:
    case Activation::Kind::kClip:
      return;
    case Activation::Kind::kLeakyRelu:
      return map([=](Vec x) HWY_ATTR { return hn::IfThenElse(hn::Lt(x, Splat(0)), hn::Mul(x, Splat(alpha)), x); });
    case Activation::Kind::kSigmoid:
      return map([](Vec x) HWY_ATTR { return Sigmoid(x); });
    case Activation::Kind::kTanh:
      return map([](Vec x) HWY_ATTR { return Tanh(x); });
    case Activation::Kind::kSwish:
      return map([=](Vec x) HWY_ATTR { return hn::Div(x, hn::Add(Splat(1), Exp(hn::Mul(x, Splat(-alpha))))); });
    case Activation::Kind::kHardSigmoid:
      return map([=](Vec x) HWY_ATTR { return HardSigmoid(x, alpha, beta); });
    case Activation::Kind::kHardSwish:
      return map([=](Vec x) HWY_ATTR { return hn::Mul(x, HardSigmoid(x, alpha, beta)); });
    case Activation::Kind::kGeluErf:
      return map([](Vec x) HWY_ATTR { return GeluErf(x); });
    case Activation::Kind::kGeluTanh:
      return map([](Vec x) HWY_ATTR { return GeluTanh(x); });
  }
}

HWY_INLINE void FinishActivation(const Activation& activation, float* data, int64_t stride, int64_t rows,
                                 int64_t columns) {
  if (activation.kind > Activation::Kind::kClip) ApplyInPlace(activation, data, stride, rows, columns);
}

}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
