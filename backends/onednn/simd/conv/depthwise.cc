#include "backends/onednn/simd/conv/depthwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/conv/depthwise.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

// Gives each lane the value of that member of its group.
HWY_INLINE Vec Spread(Vec value, int64_t group, int64_t member) {
  const hn::RebindToSigned<Tag> ints;
  const auto firsts = hn::And(hn::Iota(ints, 0), hn::Set(ints, static_cast<int32_t>(-group)));
  return hn::TableLookupLanes(value,
                              hn::IndicesFromVec(Tag(), hn::Add(firsts, hn::Set(ints, static_cast<int32_t>(member)))));
}

// Adds a column of the image to each pixel whose window covers it.
template <int kStride, int kTaps, int kPixels>
HWY_INLINE void AddColumn(Vec value, int column, const Vec (&taps)[kTaps], Vec (&sums)[kPixels]) {
#pragma GCC unroll 7
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    const int tap = column - pixel * kStride;
    if (tap >= 0 && tap < kTaps) sums[pixel] = hn::MulAdd(value, taps[tap], sums[pixel]);
  }
}

// The results at x, x + dilation and so on. Their windows overlap, and each column of them is loaded once. With
// `kInGroups` that is done for each member of a group, whose value is spread over the lanes of its group.
template <int kTaps, int kStride, bool kInGroups, int kPixels>
HWY_NOINLINE HWY_FLATTEN void ConvolveTile(const DepthwiseRow& r, int64_t x) {
  constexpr int kColumns = (kPixels - 1) * kStride + kTaps;
  const int64_t left = x * kStride - r.left_pad;
  const int64_t image_step = r.dilation * r.image_stride;
  const int64_t result_step = r.dilation * r.result_stride;
  const int64_t tap_step = (r.channels + kLanes - 1) & -kLanes;
  // Only the columns near the ends can be padding, which the compiler sees once the loops are unrolled.
  uint32_t padding = 0;
#pragma GCC unroll 3
  for (unsigned first = 0; first < kTaps / 2; ++first) {
    const unsigned last = kColumns - 1 - first;
    padding |= (left + first * r.dilation < 0 ? 1U << first : 0) |
               (left + last * r.dilation >= r.image_width ? 1U << last : 0);
  }
  const int64_t group = kInGroups ? r.group : 1;
  const Clipper clip(*r.epilogue);
  ForEachVector(r.channels, [&](int64_t channel, int64_t lanes) HWY_ATTR {
    const Vec bias = r.bias ? Load(r.bias + channel, lanes) : Splat(0);
    Vec sums[kPixels];
#pragma GCC unroll 7
    for (int pixel = 0; pixel < kPixels; ++pixel) sums[pixel] = bias;
    for (int64_t member = 0; member < group; ++member) {
      const float* weights = r.weights + member * r.member_stride + channel;
      for (int64_t row = 0; row < r.num_rows; ++row) {
        Vec taps[kTaps];
#pragma GCC unroll 7
        for (int tap = 0; tap < kTaps; ++tap, weights += tap_step) taps[tap] = Load(weights);
        const float* image = r.rows[row] + left * r.image_stride + channel;
#pragma GCC unroll 19
        for (int column = 0; column < kColumns; ++column, image += image_step) {
          const bool is_near_end = column < kTaps / 2 || column >= kColumns - kTaps / 2;
          if (is_near_end && (padding & 1U << static_cast<unsigned>(column)) != 0) continue;
          AddColumn<kStride>(kInGroups ? Spread(Load(image, lanes), group, member) : Load(image, lanes), column, taps,
                             sums);
        }
      }
    }
    float* result = r.result + x * r.result_stride + channel;
#pragma GCC unroll 7
    for (int pixel = 0; pixel < kPixels; ++pixel, result += result_step) Store(clip(sums[pixel]), result, lanes);
  });
}

// With dilation, the row is that many interleaved ones without.
template <int kTaps, int kStride, bool kInGroups = false>
void ConvolveTiles(const DepthwiseRow& r) {
  constexpr int kLong = 7, kShort = 4;
  for (int64_t phase = 0; phase < r.dilation; ++phase) {
    const int64_t count = r.dilation == 1 ? r.result_width : (r.result_width - phase + r.dilation - 1) / r.dilation;
    const auto place = [&](int64_t pixel) { return phase + pixel * r.dilation; };
    // The last tile starts early if it has to, and computes some results again.
    for (int64_t done = 0; done < count;) {
      if (count - done > kShort && count >= kLong && count - done != 2 * kShort) {
        ConvolveTile<kTaps, kStride, kInGroups, kLong>(r, place(HWY_MIN(done, count - kLong)));
        done += kLong;
      } else if (count - done > 1 && count >= kShort) {
        ConvolveTile<kTaps, kStride, kInGroups, kShort>(r, place(HWY_MIN(done, count - kShort)));
        done += kShort;
      } else {
        ConvolveTile<kTaps, kStride, kInGroups, 1>(r, place(done++));
      }
    }
  }
}

void ConvolveDepthwiseHere(const DepthwiseRow& row) {
  constexpr decltype(&ConvolveTiles<3, 1>) kByTapsAndStride[3][2] = {{ConvolveTiles<3, 1>, ConvolveTiles<3, 2>},
                                                                     {ConvolveTiles<5, 1>, ConvolveTiles<5, 2>},
                                                                     {ConvolveTiles<7, 1>, ConvolveTiles<7, 2>}};
  constexpr decltype(&ConvolveTiles<3, 1>) kInGroupsByStride[2] = {ConvolveTiles<3, 1, true>,
                                                                   ConvolveTiles<3, 2, true>};
  (row.group > 1 ? kInGroupsByStride : kByTapsAndStride[row.taps / 2 - 1])[row.stride - 1](row);
  row.epilogue->Finish(row.result, row.result_stride, row.result_width, row.channels);
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(ConvolveDepthwiseHere);

void ConvolveDepthwise(const DepthwiseRow& row) { HWY_DYNAMIC_DISPATCH(ConvolveDepthwiseHere)(row); }

}  // namespace graphopt::onednn
#endif
