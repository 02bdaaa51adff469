#include "backends/onednn/simd/moments.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/moments.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

HWY_FLATTEN void SumSquaredDeviationsHere(const float* x, int64_t pixels, int64_t channels, const float* means,
                                          float* sums) {
  if (channels == 1) {
    Vec sum = Splat(0);
    ForEachVector(pixels, [&](int64_t at, int64_t lanes) HWY_ATTR {
      const Vec deviation = hn::IfThenElseZero(hn::FirstN(Tag(), lanes), hn::Sub(Load(x + at, lanes), Splat(*means)));
      sum = hn::MulAdd(deviation, deviation, sum);
    });
    *sums = hn::ReduceSum(Tag(), sum);
    return;
  }
  ForEachVector(channels, [&](int64_t at, int64_t lanes) HWY_ATTR {
    const Vec mean = Load(means + at, lanes);
    Vec sum = Splat(0);
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      const Vec deviation = hn::Sub(Load(x + pixel * channels + at, lanes), mean);
      sum = hn::MulAdd(deviation, deviation, sum);
    }
    Store(sum, sums + at, lanes);
  });
}

HWY_FLATTEN void StandardizeHere(const float* x, int64_t pixels, int64_t channels, const float* means,
                                 const float* factors, const float* biases, float* y) {
  if (channels == 1) {
    const Vec mean = Splat(*means), factor = Splat(*factors), bias = Splat(*biases);
    ForEachVector(pixels, [&](int64_t at, int64_t lanes) HWY_ATTR {
      Store(hn::MulAdd(hn::Sub(Load(x + at, lanes), mean), factor, bias), y + at, lanes);
    });
    return;
  }
  for (; pixels > 0; --pixels, x += channels, y += channels) {
    ForEachVector(channels, [&](int64_t at, int64_t lanes) HWY_ATTR {
      const Vec deviation = hn::Sub(Load(x + at, lanes), Load(means + at, lanes));
      Store(hn::MulAdd(deviation, Load(factors + at, lanes), Load(biases + at, lanes)), y + at, lanes);
    });
  }
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(SumSquaredDeviationsHere);
HWY_EXPORT(StandardizeHere);

void SumSquaredDeviations(const float* x, int64_t pixels, int64_t channels, const float* means, float* sums) {
  HWY_DYNAMIC_DISPATCH(SumSquaredDeviationsHere)(x, pixels, channels, means, sums);
}

void Standardize(const float* x, int64_t pixels, int64_t channels, const float* means, const float* factors,
                 const float* biases, float* y) {
  HWY_DYNAMIC_DISPATCH(StandardizeHere)(x, pixels, channels, means, factors, biases, y);
}

}  // namespace graphopt::onednn
#endif
