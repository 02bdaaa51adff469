#include "backends/onednn/simd/winograd_transforms.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/winograd_transforms.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

// The polynomials are evaluated at 0, a, -a, b, -b and infinity. With a and b near each other's reciprocals, the errors
// are a fraction of those with the textbook's 1 and 2.
constexpr float kA = 0.625F;
constexpr float kB = 1.5F;
constexpr float kAa = kA * kA;
constexpr float kBb = kB * kB;

// Each transform is one of these along the rows, then along the columns. They read in(i) and call out(i, value).
template <typename In, typename Out>
HWY_INLINE void KernelLine(const In& in, const Out& out) {
  const auto pair = [&](int index, float point, float divisor) HWY_ATTR {
    const Vec even = hn::MulAdd(in(2), Splat(point * point), in(0));
    out(index, hn::Mul(hn::MulAdd(in(1), Splat(point), even), Splat(1 / divisor)));
    out(index + 1, hn::Mul(hn::NegMulAdd(in(1), Splat(point), even), Splat(1 / divisor)));
  };
  out(0, hn::Mul(in(0), Splat(1 / (kAa * kBb))));
  pair(1, kA, 2 * kAa * (kAa - kBb));
  pair(3, kB, 2 * kBb * (kBb - kAa));
  out(5, in(2));
}

template <typename In, typename Out>
HWY_INLINE void PatchLine(const In& in, const Out& out) {
  const Vec d0 = in(0), d1 = in(1), d2 = in(2), d3 = in(3), d4 = in(4), d5 = in(5);
  const Vec even_a = hn::NegMulAdd(Splat(kBb), d2, d4), odd_a = hn::NegMulAdd(Splat(kBb), d1, d3);
  const Vec even_b = hn::NegMulAdd(Splat(kAa), d2, d4), odd_b = hn::NegMulAdd(Splat(kAa), d1, d3);
  out(0, hn::MulAdd(Splat(kAa * kBb), d0, hn::NegMulAdd(Splat(kAa + kBb), d2, d4)));
  out(1, hn::MulAdd(Splat(kA), odd_a, even_a));
  out(2, hn::NegMulAdd(Splat(kA), odd_a, even_a));
  out(3, hn::MulAdd(Splat(kB), odd_b, even_b));
  out(4, hn::NegMulAdd(Splat(kB), odd_b, even_b));
  out(5, hn::MulAdd(Splat(kAa * kBb), d1, hn::NegMulAdd(Splat(kAa + kBb), d3, d5)));
}

template <typename In, typename Out>
HWY_INLINE void TileLine(const In& in, const Out& out) {
  const Vec even_a = hn::Add(in(1), in(2)), odd_a = hn::Sub(in(1), in(2));
  const Vec even_b = hn::Add(in(3), in(4)), odd_b = hn::Sub(in(3), in(4));
  out(0, hn::Add(in(0), hn::Add(even_a, even_b)));
  out(1, hn::MulAdd(Splat(kA), odd_a, hn::Mul(Splat(kB), odd_b)));
  out(2, hn::MulAdd(Splat(kAa), even_a, hn::Mul(Splat(kBb), even_b)));
  out(3, hn::MulAdd(Splat(kAa * kA), odd_a, hn::MulAdd(Splat(kBb * kB), odd_b, in(5))));
}

HWY_FLATTEN void TransformKernelHere(const float* taps, int64_t count, float* points) {
  for (int64_t at = 0; at < count; at += kLanes) {
    Vec half[3][kPatchSide];
    for (int y = 0; y < 3; ++y) {
      KernelLine([&](int x) HWY_ATTR { return Load(taps + (y * 3 + x) * count + at); },
                 [&](int x, Vec value) HWY_ATTR { half[y][x] = value; });
    }
    for (int x = 0; x < kPatchSide; ++x) {
      KernelLine([&](int y) HWY_ATTR { return half[y][x]; },
                 [&](int y, Vec value) HWY_ATTR { Store(value, points + (y * kPatchSide + x) * count + at); });
    }
  }
}

template <typename PixelAt>
HWY_INLINE void TransformPixels(const PixelAt& pixel_at, int64_t channels, const Points points) {
  ForEachVector(channels, [&](int64_t at, int64_t lanes) HWY_ATTR {
    Vec half[kPatchSide][kPatchSide];
#pragma GCC unroll 6
    for (int y = 0; y < kPatchSide; ++y) {
      PatchLine([&](int x) HWY_ATTR { return Load(pixel_at(y, x) + at, lanes); },
                [&](int x, Vec value) HWY_ATTR { half[y][x] = value; });
    }
#pragma GCC unroll 6
    for (int x = 0; x < kPatchSide; ++x) {
      PatchLine([&](int y) HWY_ATTR { return half[y][x]; },
                [&](int y, Vec value)
                    HWY_ATTR { Store(value, points.data + (y * kPatchSide + x) * points.stride + at); });
    }
  });
}

HWY_FLATTEN void TransformPatchHere(const float* image, const Patch& patch, const float* zeros, const Points& points) {
  const int64_t pixel_stride = patch.pixel_stride;
  const int64_t row_stride = patch.width * pixel_stride;
  const int64_t corner = patch.top * row_stride + patch.left * pixel_stride;
  if (patch.top >= 0 && patch.left >= 0 && patch.top + kPatchSide <= patch.height &&
      patch.left + kPatchSide <= patch.width) {
    TransformPixels([=](int y, int x) { return image + corner + y * row_stride + x * pixel_stride; }, patch.channels,
                    points);
    return;
  }
  const float* pixels[kPatchSide][kPatchSide];
  for (int y = 0; y < kPatchSide; ++y) {
    for (int x = 0; x < kPatchSide; ++x) {
      const bool inside =
          patch.top + y >= 0 && patch.top + y < patch.height && patch.left + x >= 0 && patch.left + x < patch.width;
      pixels[y][x] = inside ? image + (corner + y * row_stride + x * pixel_stride) : zeros;
    }
  }
  TransformPixels([&](int y, int x) { return pixels[y][x]; }, patch.channels, points);
}

HWY_FLATTEN void TransformTileHere(const Points& points, const float* bias, const float* addend,
                                   const Activation& activation, const Patch& tile, float* image) {
  const int64_t rows = std::min(kTileSide, tile.height - tile.top);
  const int64_t columns = std::min(kTileSide, tile.width - tile.left);
  const int64_t pixel_stride = tile.pixel_stride;
  const int64_t row_stride = tile.width * pixel_stride;
  const int64_t corner = tile.top * row_stride + tile.left * pixel_stride;
  const auto [data, stride] = points;
  const Clipper clip(activation);
  ForEachVector(tile.channels, [&](int64_t at, int64_t lanes) HWY_ATTR {
    Vec half[kTileSide][kPatchSide];
#pragma GCC unroll 6
    for (int x = 0; x < kPatchSide; ++x) {
      TileLine([&](int y) HWY_ATTR { return Load(data + (y * kPatchSide + x) * stride + at); },
               [&](int y, Vec value) HWY_ATTR { half[y][x] = value; });
    }
    const Vec offset = bias ? Load(bias + at, lanes) : Splat(0);
#pragma GCC unroll 4
    for (int y = 0; y < kTileSide; ++y) {
      TileLine([&](int x) HWY_ATTR { return half[y][x]; },
               [&](int x, Vec value) HWY_ATTR {
                 if (y >= rows || x >= columns) return;
                 const int64_t place = corner + y * row_stride + x * pixel_stride + at;
                 value = hn::Add(value, offset);
                 Store(clip(addend ? hn::Add(value, Load(addend + place, lanes)) : value), image + place, lanes);
               });
    }
  });
  for (int64_t y = 0; y < rows; ++y)
    FinishActivation(activation, image + corner + y * row_stride, pixel_stride, columns, tile.channels);
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(TransformKernelHere);
HWY_EXPORT(TransformPatchHere);
HWY_EXPORT(TransformTileHere);

void TransformKernel(const float* taps, int64_t count, float* points) {
  HWY_DYNAMIC_DISPATCH(TransformKernelHere)(taps, count, points);
}

void TransformPatch(const float* image, const Patch& patch, const float* zeros, const Points& points) {
  HWY_DYNAMIC_DISPATCH(TransformPatchHere)(image, patch, zeros, points);
}

void TransformTile(const Points& points, const float* bias, const float* addend, const Activation& activation,
                   const Patch& tile, float* image) {
  HWY_DYNAMIC_DISPATCH(TransformTileHere)(points, bias, addend, activation, tile, image);
}

}  // namespace graphopt::onednn
#endif
