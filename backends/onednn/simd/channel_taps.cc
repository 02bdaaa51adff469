#include "backends/onednn/simd/channel_taps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/channel_taps.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

// The rows share each vector of weights, and hide each other's latency.
template <int kRows>
HWY_FLATTEN void MultiplyChannelRows(const PanelProduct& p, int64_t first_row) {
  ForEachVector(p.columns, [&](int64_t at, int64_t lanes) HWY_ATTR {
    Vec sums[kRows];
    for (Vec& sum : sums) sum = p.bias ? Load(p.bias + at, lanes) : Splat(0);
    for (int64_t tap = 0; tap < p.taps; ++tap) {
      const Vec weights = Load(static_cast<const float*>(p.panel) + tap * p.columns + at, lanes);
      const float* left = p.left + first_row * p.left_stride + tap * p.tap_step + at;
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) sums[r] = hn::MulAdd(Load(left + r * p.left_stride, lanes), weights, sums[r]);
    }
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const int64_t place = (first_row + r) * p.result_stride + at;
      Store(p.addend ? hn::Add(sums[r], Load(p.addend + place, lanes)) : sums[r], p.result + place, lanes);
    }
  });
}

void MultiplyChannelsHere(const PanelProduct& product) {
  constexpr int kRows = 8;
  int64_t row = 0;
  for (; row + kRows <= product.rows; row += kRows) MultiplyChannelRows<kRows>(product, row);
  for (; row < product.rows; ++row) MultiplyChannelRows<1>(product, row);
  product.epilogue->Apply(product.result, product.result_stride, product.rows, product.columns);
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(MultiplyChannelsHere);

void MultiplyChannels(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(MultiplyChannelsHere)(product); }

}  // namespace graphopt::onednn
#endif
