#include "backends/onednn/simd/conv/channels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/conv/channels.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

void ScalePanelHere(const float* panel, int64_t depth, int64_t width, const float* scales, float* y) {
  for (int64_t row = 0; row < depth; ++row) {
    const Vec scale = Splat(scales[row]);
    for (int64_t at = row * width; at < (row + 1) * width; at += kLanes)
      Store(hn::Mul(Load(panel + at), scale), y + at);
  }
}

HWY_FLATTEN void InterleaveChannelsHere(const float* a, const float* b, int64_t stride, int64_t pixels, int64_t pairs,
                                        float* y) {
  for (; pixels > 0; --pixels, a += stride, b += stride, y += 2 * pairs) {
    ForEachVector(pairs, [&](int64_t at, int64_t lanes) HWY_ATTR {
      const Vec even = Load(a + at, lanes), odd = Load(b + at, lanes);
#if HWY_TARGET == HWY_SCALAR
      Store(even, y + 2 * at), Store(odd, y + 2 * at + 1);
#else
      Store(hn::InterleaveWholeLower(Tag(), even, odd), y + 2 * at, 2 * lanes);
      if (2 * lanes > kLanes) Store(hn::InterleaveWholeUpper(Tag(), even, odd), y + 2 * at + kLanes, 2 * lanes - kLanes);
#endif
    });
  }
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(ScalePanelHere);
HWY_EXPORT(InterleaveChannelsHere);

void ScalePanel(const float* panel, int64_t depth, int64_t width, const float* scales, float* y) {
  HWY_DYNAMIC_DISPATCH(ScalePanelHere)(panel, depth, width, scales, y);
}

void InterleaveChannels(const float* a, const float* b, int64_t stride, int64_t pixels, int64_t pairs, float* y) {
  HWY_DYNAMIC_DISPATCH(InterleaveChannelsHere)(a, b, stride, pixels, pairs, y);
}

}  // namespace graphopt::onednn
#endif
