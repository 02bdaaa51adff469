#include "backends/onednn/simd/in_place.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/in_place.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/fetching-inl.h"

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

template <int kAtOnce>
HWY_INLINE void DotWith(const ThinProduct& p, int64_t first) {
  const float* matrix = p.matrix + first * p.matrix_stride;
  for (int64_t row = 0; row < p.rows; ++row) {
    Vec sums[kAtOnce];
    for (Vec& sum : sums) sum = Splat(0);
    ForEachVector(p.length, [&](int64_t at, int64_t lanes) HWY_ATTR {
      const Vec left = Load(p.left + row * p.left_stride + at, lanes);
#pragma GCC unroll 4
      for (int i = 0; i < kAtOnce; ++i)
        sums[i] = hn::MulAdd(LoadFetching(matrix + i * p.matrix_stride + at, lanes), left, sums[i]);
    });
#pragma GCC unroll 4
    for (int i = 0; i < kAtOnce; ++i) p.result[row * p.result_stride + first + i] = hn::ReduceSum(Tag(), sums[i]);
  }
}

HWY_FLATTEN void DotWithRowsHere(const ThinProduct& product) {
  int64_t first = 0;
  for (; first + 4 <= product.count; first += 4) DotWith<4>(product, first);
  for (; first < product.count; ++first) DotWith<1>(product, first);
}

// The last vector has `last_lanes`.
template <int kVectors>
HWY_INLINE void WeighColumns(const ThinProduct& p, int64_t row, int64_t column, int64_t last_lanes) {
  const auto lanes = [&](int v) { return v == kVectors - 1 ? last_lanes : kLanes; };
  Vec sums[kVectors];
  for (Vec& sum : sums) sum = Splat(0);
  for (int64_t i = 0; i < p.count; ++i) {
    const Vec weight = Splat(p.left[row * p.left_stride + i]);
    const float* from = p.matrix + i * p.matrix_stride + column;
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) sums[v] = hn::MulAdd(LoadFetching(from + v * kLanes, lanes(v)), weight, sums[v]);
  }
#pragma GCC unroll 8
  for (int v = 0; v < kVectors; ++v) Store(sums[v], p.result + row * p.result_stride + column + v * kLanes, lanes(v));
}

HWY_FLATTEN void WeighRowsHere(const ThinProduct& product) {
  // As many as the usual head has, which is 64 floats, or as fit the registers.
  constexpr int kVectors = std::min<int>(64 / kLanes, 8);
  for (int64_t row = 0; row < product.rows; ++row) {
    int64_t column = 0;
    for (; column + kVectors * kLanes <= product.length; column += kVectors * kLanes) {
      WeighColumns<kVectors>(product, row, column, kLanes);
    }
    for (; column < product.length; column += kLanes) WeighColumns<1>(product, row, column, product.length - column);
  }
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(MultiplyChannelsHere);
HWY_EXPORT(DotWithRowsHere);
HWY_EXPORT(WeighRowsHere);

void MultiplyChannels(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(MultiplyChannelsHere)(product); }
void DotWithRows(const ThinProduct& product) { HWY_DYNAMIC_DISPATCH(DotWithRowsHere)(product); }
void WeighRows(const ThinProduct& product) { HWY_DYNAMIC_DISPATCH(WeighRowsHere)(product); }

}  // namespace graphopt::onednn
#endif
