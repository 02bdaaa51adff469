#include "backends/onednn/simd/training/unpooling.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/training/unpooling.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

// Calls body(window, gradient, for_each_pixel, lanes) for each vector of each window. for_each_pixel(visit) calls
// visit(offset).
template <typename Body>
HWY_INLINE void ForEachWindow(const PoolWindows windows, const float* dy, const Body& body) {
  for (int64_t window = 0; window < windows.count; ++window) {
    const int32_t* first = windows.pixels + windows.starts[window];
    const int32_t* end = windows.pixels + windows.starts[window + 1];
    ForEachVector(windows.channels, [&](int64_t at, int64_t lanes) HWY_ATTR {
      const auto for_each_pixel = [&](const auto& visit) HWY_ATTR {
        for (const int32_t* pixel = first; pixel != end; ++pixel) visit(*pixel * windows.stride + at);
      };
      body(window, Load(dy + window * windows.stride + at, lanes), for_each_pixel, lanes);
    });
  }
}

HWY_FLATTEN void SpreadToMaximaHere(const PoolWindows& windows, const float* dy, const float* x, float* dx) {
  ForEachWindow(windows, dy, [&](int64_t, Vec gradient, const auto& for_each_pixel, int64_t lanes) HWY_ATTR {
    Vec most = Splat(-HUGE_VALF);
    for_each_pixel([&](int64_t offset) HWY_ATTR {
      const Vec value = Load(x + offset, lanes);
      most = hn::IfThenElse(hn::Gt(value, most), value, most);
    });
    for_each_pixel([&](int64_t offset) HWY_ATTR {
      const auto is_most = hn::Eq(Load(x + offset, lanes), most);
      Store(hn::Add(Load(dx + offset, lanes), hn::IfThenElseZero(is_most, gradient)), dx + offset, lanes);
      gradient = hn::IfThenZeroElse(is_most, gradient);
    });
  });
}

HWY_FLATTEN void SpreadEvenlyHere(const PoolWindows& windows, const float* dy, const float* shares, float* dx) {
  ForEachWindow(windows, dy, [&](int64_t window, Vec gradient, const auto& for_each_pixel, int64_t lanes) HWY_ATTR {
    const Vec share = hn::Mul(gradient, Splat(shares[window]));
    for_each_pixel([&](int64_t offset)
                       HWY_ATTR { Store(hn::Add(Load(dx + offset, lanes), share), dx + offset, lanes); });
  });
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(SpreadToMaximaHere);
HWY_EXPORT(SpreadEvenlyHere);

void SpreadToMaxima(const PoolWindows& windows, const float* dy, const float* x, float* dx) {
  HWY_DYNAMIC_DISPATCH(SpreadToMaximaHere)(windows, dy, x, dx);
}

void SpreadEvenly(const PoolWindows& windows, const float* dy, const float* shares, float* dx) {
  HWY_DYNAMIC_DISPATCH(SpreadEvenlyHere)(windows, dy, shares, dx);
}

}  // namespace graphopt::onednn
#endif
