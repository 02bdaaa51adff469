#include "backends/onednn/simd/conv/window_sums.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/conv/window_sums.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

template <int kWindows>
HWY_INLINE void SumGroup(const WindowSums& s, int64_t first) {
  for (int64_t channel = 0; channel < s.channels; ++channel) {
    Vec sums[kWindows];
#pragma GCC unroll 8
    for (int w = 0; w < kWindows; ++w) sums[w] = Splat(0);
    for (int64_t row = 0; row < s.rows; ++row) {
      const float* image = s.image + first * s.window_stride + row * s.image_row_stride;
      const float* weights = s.weights + channel * s.weight_channel_stride + row * s.weight_row_stride;
      ForEachVector(s.run, [&](int64_t at, int64_t lanes) HWY_ATTR {
        const Vec weight = Load(weights + at, lanes);
#pragma GCC unroll 8
        for (int w = 0; w < kWindows; ++w)
          sums[w] = hn::MulAdd(Load(image + w * s.window_stride + at, lanes), weight, sums[w]);
      });
    }
    const float bias = s.bias ? s.bias[channel] : 0;
#pragma GCC unroll 8
    for (int w = 0; w < kWindows; ++w) {
      const int64_t place = (first + w) * s.channels + channel;
      s.result[place] = hn::ReduceSum(Tag(), sums[w]) + bias + (s.addend ? s.addend[place] : 0);
    }
  }
}

HWY_FLATTEN void SumWindowsHere(const WindowSums& sums) {
  constexpr int kGroup = 8;
  const WindowSums s = sums;
  int64_t window = 0;
  for (; window + kGroup <= s.windows; window += kGroup) SumGroup<kGroup>(s, window);
  for (; window < s.windows; ++window) SumGroup<1>(s, window);
  const Clipper clip(*s.epilogue);
  const int64_t count = s.windows * s.channels;
  ForEachVector(count, [&](int64_t at, int64_t lanes)
                           HWY_ATTR { Store(clip(Load(s.result + at, lanes)), s.result + at, lanes); });
  s.epilogue->Finish(s.result, count, 1, count);
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(SumWindowsHere);

void SumWindows(const WindowSums& sums) { HWY_DYNAMIC_DISPATCH(SumWindowsHere)(sums); }

}  // namespace graphopt::onednn
#endif
