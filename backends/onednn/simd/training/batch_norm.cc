#include "backends/onednn/simd/training/batch_norm.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/training/batch_norm.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/fetching-inl.h"
#include "backends/onednn/simd/training/dropout-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

// One vector of one pixel.
struct Place {
  int64_t offset;
  int64_t channel;
  int64_t lanes;
  // x - mean.
  Vec deviation;
};

// Calls body(place, drop), where drop(v) applies the dropout, if any.
template <typename Body>
HWY_INLINE void ForEachPlace(const BatchNorm& norm, int64_t begin, int64_t end, const Body& body) {
  const int64_t channels = norm.channels, plane = norm.plane;
  const auto sweep = [&](const auto& drop) HWY_ATTR {
    for (int64_t pixel = begin, within = begin % plane; pixel < end; ++pixel) {
      const int64_t position = (pixel - within) * channels + within;
      ForEachVector(channels, [&](int64_t channel, int64_t lanes) HWY_ATTR {
        const int64_t offset = pixel * channels + channel;
        const Vec deviation = hn::Sub(LoadFetching(norm.x + offset, lanes), Load(norm.means + channel, lanes));
        body(Place{offset, channel, lanes, deviation},
             [&](Vec v) HWY_ATTR { return drop(v, position + channel * plane); });
      });
      if (++within == plane) within = 0;
    }
  };
  norm.dropout ? sweep(Dropper(*norm.dropout, plane)) : sweep([](Vec v, int64_t) HWY_ATTR { return v; });
}

// Both directions take it from here, so they agree on its sign.
HWY_INLINE Vec Normalized(const BatchNorm& norm, const Place& at) {
  return hn::MulAdd(at.deviation, Load(norm.factors + at.channel, at.lanes), Load(norm.biases + at.channel, at.lanes));
}

// Calls body(place, the gradient of the normalized x).
template <typename Body>
HWY_INLINE void ForEachGradient(const BatchNorm& norm, const float* dy, int64_t begin, int64_t end, const Body& body) {
  ForEachPlace(norm, begin, end, [&](const Place& at, const auto& drop) HWY_ATTR {
    const Vec gradient = drop(LoadFetching(dy + at.offset, at.lanes));
    body(at, norm.rectifies ? hn::IfThenElseZero(hn::Gt(Normalized(norm, at), Splat(0)), gradient) : gradient);
  });
}

// These copy `given`, since for all that the compiler knows a store could change it.

HWY_FLATTEN void NormalizePixelsHere(const BatchNorm& given, int64_t begin, int64_t end, float* y) {
  const BatchNorm norm = given;
  const Vec low = Splat(norm.rectifies ? 0 : -HUGE_VALF);
  ForEachPlace(norm, begin, end, [&](const Place& at, const auto& drop) HWY_ATTR {
    Store(drop(Clamp(Normalized(norm, at), low, Splat(HUGE_VALF))), y + at.offset, at.lanes);
  });
}

HWY_FLATTEN void SumNormGradientsHere(const BatchNorm& given, const float* dy, int64_t begin, int64_t end,
                                      float* sums) {
  const BatchNorm norm = given;
  std::fill_n(sums, 2 * norm.channels, 0.0F);
  ForEachGradient(norm, dy, begin, end, [&](const Place& at, Vec gradient) HWY_ATTR {
    float* plain = sums + at.channel;
    float* weighted = plain + norm.channels;
    Store(hn::Add(gradient, Load(plain, at.lanes)), plain, at.lanes);
    Store(hn::MulAdd(gradient, at.deviation, Load(weighted, at.lanes)), weighted, at.lanes);
  });
}

HWY_FLATTEN void FinishNormGradientsHere(const BatchNorm& given, const float* dy, int64_t begin, int64_t end,
                                         const float* offsets, const float* slopes, float* dx) {
  const BatchNorm norm = given;
  ForEachGradient(norm, dy, begin, end, [&](const Place& at, Vec gradient) HWY_ATTR {
    const Vec centered = hn::Sub(gradient, Load(offsets + at.channel, at.lanes));
    const Vec rest = hn::NegMulAdd(at.deviation, Load(slopes + at.channel, at.lanes), centered);
    Store(hn::Mul(rest, Load(norm.factors + at.channel, at.lanes)), dx + at.offset, at.lanes);
  });
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(NormalizePixelsHere);
HWY_EXPORT(SumNormGradientsHere);
HWY_EXPORT(FinishNormGradientsHere);

void NormalizePixels(const BatchNorm& norm, int64_t begin, int64_t end, float* y) {
  HWY_DYNAMIC_DISPATCH(NormalizePixelsHere)(norm, begin, end, y);
}

void SumNormGradients(const BatchNorm& norm, const float* dy, int64_t begin, int64_t end, float* sums) {
  HWY_DYNAMIC_DISPATCH(SumNormGradientsHere)(norm, dy, begin, end, sums);
}

void FinishNormGradients(const BatchNorm& norm, const float* dy, int64_t begin, int64_t end, const float* offsets,
                         const float* slopes, float* dx) {
  HWY_DYNAMIC_DISPATCH(FinishNormGradientsHere)(norm, dy, begin, end, offsets, slopes, dx);
}

}  // namespace graphopt::onednn
#endif
