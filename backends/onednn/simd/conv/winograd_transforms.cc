#include "backends/onednn/simd/conv/winograd_transforms.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/conv/winograd_transforms.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

// The transforms in one dimension, which their lengths tell apart.
template <size_t kLength>
struct Line {
  HWY_INLINE const Vec& operator[](size_t index) const { return values[index]; }

  Vec values[kLength];
};

// For tiles of 2, the polynomials are evaluated at 0, 1, -1 and infinity.
struct SmallTiles {
  static constexpr int kSide = 2;

  static HWY_INLINE Line<4> OfKernel(const Line<3>& g) {
    const Vec even = hn::Mul(hn::Add(g[0], g[2]), Splat(0.5F));
    return {{g[0], hn::MulAdd(g[1], Splat(0.5F), even), hn::NegMulAdd(g[1], Splat(0.5F), even), g[2]}};
  }
  static HWY_INLINE Line<4> OfPatch(const Line<4>& d) {
    return {{hn::Sub(d[0], d[2]), hn::Add(d[1], d[2]), hn::Sub(d[2], d[1]), hn::Sub(d[3], d[1])}};
  }
  static HWY_INLINE Line<2> ToTile(const Line<4>& m) {
    return {{hn::Add(m[0], hn::Add(m[1], m[2])), hn::Add(hn::Sub(m[1], m[2]), m[3])}};
  }
  static HWY_INLINE Line<4> OfTile(const Line<2>& y) {
    return {{y[0], hn::Add(y[0], y[1]), hn::Sub(y[0], y[1]), y[1]}};
  }
  static HWY_INLINE Line<3> ToKernel(const Line<4>& u) {
    const Vec even = hn::Mul(hn::Add(u[1], u[2]), Splat(0.5F));
    return {{hn::Add(u[0], even), hn::Mul(hn::Sub(u[1], u[2]), Splat(0.5F)), hn::Add(even, u[3])}};
  }
};

// For tiles of 4, at 0, a, -a, b, -b and infinity. With a and b near each other's reciprocals, the errors are a
// fraction of those with the textbook's 1 and 2.
struct LargeTiles {
  static constexpr int kSide = 4;
  static constexpr float kA = 0.625F;
  static constexpr float kB = 1.5F;
  static constexpr float kAa = kA * kA;
  static constexpr float kBb = kB * kB;
  // The factors of Lagrange's polynomials.
  static constexpr float kAtZero = 1 / (kAa * kBb);
  static constexpr float kAtA = 1 / (2 * kAa * (kAa - kBb));
  static constexpr float kAtB = 1 / (2 * kBb * (kBb - kAa));

  static HWY_INLINE Line<6> OfKernel(const Line<3>& g) {
    const Vec even_a = hn::MulAdd(g[2], Splat(kAa), g[0]), even_b = hn::MulAdd(g[2], Splat(kBb), g[0]);
    return {{hn::Mul(g[0], Splat(kAtZero)), hn::Mul(hn::MulAdd(g[1], Splat(kA), even_a), Splat(kAtA)),
             hn::Mul(hn::NegMulAdd(g[1], Splat(kA), even_a), Splat(kAtA)),
             hn::Mul(hn::MulAdd(g[1], Splat(kB), even_b), Splat(kAtB)),
             hn::Mul(hn::NegMulAdd(g[1], Splat(kB), even_b), Splat(kAtB)), g[2]}};
  }
  static HWY_INLINE Line<6> OfPatch(const Line<6>& d) {
    const Vec even_a = hn::NegMulAdd(Splat(kBb), d[2], d[4]), odd_a = hn::NegMulAdd(Splat(kBb), d[1], d[3]);
    const Vec even_b = hn::NegMulAdd(Splat(kAa), d[2], d[4]), odd_b = hn::NegMulAdd(Splat(kAa), d[1], d[3]);
    return {{hn::MulAdd(Splat(kAa * kBb), d[0], hn::NegMulAdd(Splat(kAa + kBb), d[2], d[4])),
             hn::MulAdd(Splat(kA), odd_a, even_a), hn::NegMulAdd(Splat(kA), odd_a, even_a),
             hn::MulAdd(Splat(kB), odd_b, even_b), hn::NegMulAdd(Splat(kB), odd_b, even_b),
             hn::MulAdd(Splat(kAa * kBb), d[1], hn::NegMulAdd(Splat(kAa + kBb), d[3], d[5]))}};
  }
  static HWY_INLINE Line<4> ToTile(const Line<6>& m) {
    const Vec even_a = hn::Add(m[1], m[2]), odd_a = hn::Sub(m[1], m[2]);
    const Vec even_b = hn::Add(m[3], m[4]), odd_b = hn::Sub(m[3], m[4]);
    return {{hn::Add(m[0], hn::Add(even_a, even_b)), hn::MulAdd(Splat(kA), odd_a, hn::Mul(Splat(kB), odd_b)),
             hn::MulAdd(Splat(kAa), even_a, hn::Mul(Splat(kBb), even_b)),
             hn::MulAdd(Splat(kAa * kA), odd_a, hn::MulAdd(Splat(kBb * kB), odd_b, m[5]))}};
  }
  static HWY_INLINE Line<6> OfTile(const Line<4>& y) {
    const Vec even_a = hn::MulAdd(Splat(kAa), y[2], y[0]), odd_a = hn::MulAdd(Splat(kAa), y[3], y[1]);
    const Vec even_b = hn::MulAdd(Splat(kBb), y[2], y[0]), odd_b = hn::MulAdd(Splat(kBb), y[3], y[1]);
    return {{y[0], hn::MulAdd(Splat(kA), odd_a, even_a), hn::NegMulAdd(Splat(kA), odd_a, even_a),
             hn::MulAdd(Splat(kB), odd_b, even_b), hn::NegMulAdd(Splat(kB), odd_b, even_b), y[3]}};
  }
  static HWY_INLINE Line<3> ToKernel(const Line<6>& u) {
    const Vec even_a = hn::Mul(hn::Add(u[1], u[2]), Splat(kAtA)), even_b = hn::Mul(hn::Add(u[3], u[4]), Splat(kAtB));
    return {{hn::MulAdd(u[0], Splat(kAtZero), hn::Add(even_a, even_b)),
             hn::MulAdd(hn::Sub(u[1], u[2]), Splat(kA * kAtA), hn::Mul(hn::Sub(u[3], u[4]), Splat(kB * kAtB))),
             hn::MulAdd(Splat(kAa), even_a, hn::MulAdd(Splat(kBb), even_b, u[5]))}};
  }
};

// Applies kTransform along the columns, then along the rows. It reads in(y, x) and calls out(y, x, value).
template <size_t kFrom, size_t kTo, Line<kTo> (*kTransform)(const Line<kFrom>&), typename In, typename Out>
HWY_INLINE void TransformSquare(const In& in, const Out& out) {
  Line<kFrom> rows[kTo];
#pragma GCC unroll 6
  for (int x = 0; x < int{kFrom}; ++x) {
    Line<kFrom> column;
#pragma GCC unroll 6
    for (int y = 0; y < int{kFrom}; ++y) column.values[y] = in(y, x);
    const Line<kTo> transformed = kTransform(column);
#pragma GCC unroll 6
    for (int y = 0; y < int{kTo}; ++y) rows[y].values[x] = transformed[y];
  }
#pragma GCC unroll 6
  for (int y = 0; y < int{kTo}; ++y) {
    const Line<kTo> transformed = kTransform(rows[y]);
#pragma GCC unroll 6
    for (int x = 0; x < int{kTo}; ++x) out(y, x, transformed[x]);
  }
}

// Calls body(pixel_at), where pixel_at(y, x) is the address of a pixel of the patch, or `zeros`.
template <int kSide, typename Body>
HWY_INLINE void WithPixels(const float* image, const Patch& patch, const float* zeros, const Body& body) {
  const int64_t pixel_stride = patch.pixel_stride;
  const int64_t row_stride = patch.width * pixel_stride;
  const int64_t corner = patch.top * row_stride + patch.left * pixel_stride;
  if (patch.top >= 0 && patch.left >= 0 && patch.top + kSide <= patch.height && patch.left + kSide <= patch.width) {
    body([=](int y, int x) { return image + corner + y * row_stride + x * pixel_stride; });
    return;
  }
  const float* pixels[kSide][kSide];
  for (int y = 0; y < kSide; ++y) {
    for (int x = 0; x < kSide; ++x) {
      const bool inside =
          patch.top + y >= 0 && patch.top + y < patch.height && patch.left + x >= 0 && patch.left + x < patch.width;
      pixels[y][x] = inside ? image + (corner + y * row_stride + x * pixel_stride) : zeros;
    }
  }
  body([&](int y, int x) { return pixels[y][x]; });
}

template <typename Tiles>
struct Transforms {
  static constexpr int kSide = Tiles::kSide;
  static constexpr int kPatch = PatchSide(kSide);

  static HWY_INLINE auto Reader(const Points points) {
    return [=](int y, int x) HWY_ATTR { return Load(points[y * kPatch + x]); };
  }
  static HWY_INLINE auto Writer(const Points points) {
    return [=](int y, int x, Vec value) HWY_ATTR { Store(value, points[y * kPatch + x]); };
  }

  static HWY_FLATTEN void OfKernel(const float* taps, int64_t tap_stride, int64_t count, const Points points) {
    ForEachVector(count, [&](int64_t at, int64_t lanes) HWY_ATTR {
      TransformSquare<3, kPatch, Tiles::OfKernel>(
          [&](int y, int x) HWY_ATTR { return Load(taps + (y * 3 + x) * tap_stride + at, lanes); },
          Writer(points + at));
    });
  }

  static HWY_FLATTEN void OfPatch(const float* image, const Patch& patch, const float* zeros, const Points points) {
    WithPixels<kPatch>(image, patch, zeros, [&](const auto& pixel_at) HWY_ATTR {
      ForEachVector(patch.channels, [&](int64_t at, int64_t lanes) HWY_ATTR {
        TransformSquare<kPatch, kPatch, Tiles::OfPatch>(
            [&](int y, int x) HWY_ATTR { return Load(pixel_at(y, x) + at, lanes); }, Writer(points + at));
      });
    });
  }

  static HWY_FLATTEN void ToTile(const Points points, const float* bias, const float* addend, const Epilogue& epilogue,
                                 const Patch& tile, float* image) {
    const int64_t rows = std::min<int64_t>(kSide, tile.height - tile.top);
    const int64_t columns = std::min<int64_t>(kSide, tile.width - tile.left);
    const int64_t pixel_stride = tile.pixel_stride;
    const int64_t row_stride = tile.width * pixel_stride;
    const int64_t corner = tile.top * row_stride + tile.left * pixel_stride;
    const Clipper clip(epilogue);
    ForEachVector(tile.channels, [&](int64_t at, int64_t lanes) HWY_ATTR {
      const Vec offset = bias ? Load(bias + at, lanes) : Splat(0);
      TransformSquare<kPatch, kSide, Tiles::ToTile>(Reader(points + at), [&](int y, int x, Vec value) HWY_ATTR {
        if (y >= rows || x >= columns) return;
        const int64_t place = corner + y * row_stride + x * pixel_stride + at;
        value = hn::Add(value, offset);
        Store(clip(addend ? hn::Add(value, Load(addend + place, lanes)) : value), image + place, lanes);
      });
    });
    for (int64_t y = 0; y < rows; ++y)
      epilogue.Finish(image + corner + y * row_stride, pixel_stride, columns, tile.channels);
  }

  static HWY_FLATTEN void OfTile(const float* image, const Patch& tile, const float* zeros, const Points points,
                                 float* sums) {
    WithPixels<kSide>(image, tile, zeros, [&](const auto& pixel_at) HWY_ATTR {
      ForEachVector(tile.channels, [&](int64_t at, int64_t lanes) HWY_ATTR {
        Vec sum = Splat(0);
        const auto read = [&](int y, int x) HWY_ATTR {
          const Vec pixel = Load(pixel_at(y, x) + at, lanes);
          sum = hn::Add(sum, pixel);
          return pixel;
        };
        TransformSquare<kSide, kPatch, Tiles::OfTile>(read, Writer(points + at));
        Store(hn::Add(sum, Load(sums + at, lanes)), sums + at, lanes);
      });
    });
  }

  static HWY_FLATTEN void ToKernel(const Points points, int64_t count, bool adds, float* taps) {
    ForEachVector(count, [&](int64_t at, int64_t lanes) HWY_ATTR {
      TransformSquare<kPatch, 3, Tiles::ToKernel>(Reader(points + at), [&](int y, int x, Vec value) HWY_ATTR {
        float* tap = taps + (y * 3 + x) * count + at;
        Store(adds ? hn::Add(value, Load(tap, lanes)) : value, tap, lanes);
      });
    });
  }
};

using Small = Transforms<SmallTiles>;
using Large = Transforms<LargeTiles>;

void TransformKernelHere(int64_t side, const float* taps, int64_t tap_stride, int64_t count, const Points& points) {
  (side == Small::kSide ? Small::OfKernel : Large::OfKernel)(taps, tap_stride, count, points);
}

void TransformPatchHere(int64_t side, const float* image, const Patch& patch, const float* zeros,
                        const Points& points) {
  (side == Small::kSide ? Small::OfPatch : Large::OfPatch)(image, patch, zeros, points);
}

void TransformTileHere(int64_t side, const Points& points, const float* bias, const float* addend,
                       const Epilogue& epilogue, const Patch& tile, float* image) {
  (side == Small::kSide ? Small::ToTile : Large::ToTile)(points, bias, addend, epilogue, tile, image);
}

HWY_FLATTEN void TransformLineKernelHere(const float* taps, int64_t tap_stride, int64_t count, const Points& points) {
  ForEachVector(count, [&](int64_t at, int64_t lanes) HWY_ATTR {
    const auto tap = [&](int index) HWY_ATTR { return Load(taps + index * tap_stride + at, lanes); };
    const Line<kLinePoints> line = LargeTiles::OfKernel({{tap(0), tap(1), tap(2)}});
    for (int i = 0; i < kLinePoints; ++i) Store(line[i], points[i] + at);
  });
}

HWY_FLATTEN void TransformLinePatchHere(const float* signal, const Samples& patch, const float* zeros,
                                        const Points& points) {
  const float* samples[kLinePoints];
#pragma GCC unroll 6
  for (int i = 0; i < kLinePoints; ++i) {
    const int64_t place = patch.first + i * patch.step;
    samples[i] = place >= 0 && place < patch.length ? signal + place * patch.sample_stride : zeros;
  }
  ForEachVector(patch.channels, [&samples, points](int64_t at, int64_t lanes) HWY_ATTR {
    const auto sample = [&](int index) HWY_ATTR { return Load(samples[index] + at, lanes); };
    const Line<kLinePoints> line =
        LargeTiles::OfPatch({{sample(0), sample(1), sample(2), sample(3), sample(4), sample(5)}});
#pragma GCC unroll 6
    for (int i = 0; i < kLinePoints; ++i) Store(line[i], points[i] + at, lanes);
  });
}

HWY_FLATTEN void TransformLineTileHere(const Points& points, const float* bias, const float* addend,
                                       const Epilogue& epilogue, const Samples& tile, float* signal) {
  int64_t count = kLineSamples;
  while (tile.first + (count - 1) * tile.step >= tile.length) --count;
  const int64_t start = tile.first * tile.sample_stride, stride = tile.step * tile.sample_stride;
  const Clipper clip(epilogue);
  ForEachVector(tile.channels, [=](int64_t at, int64_t lanes) HWY_ATTR {
    const auto point = [&](int index) HWY_ATTR { return Load(points[index] + at); };
    const Line<kLineSamples> line = LargeTiles::ToTile({{point(0), point(1), point(2), point(3), point(4), point(5)}});
    const Vec offset = bias ? Load(bias + at, lanes) : Splat(0);
#pragma GCC unroll 4
    for (int i = 0; i < kLineSamples; ++i) {
      if (i == count) break;
      const int64_t place = start + i * stride + at;
      const Vec value = hn::Add(line[i], offset);
      Store(clip(addend ? hn::Add(value, Load(addend + place, lanes)) : value), signal + place, lanes);
    }
  });
  epilogue.Finish(signal + start, stride, count, tile.channels);
}

void TransformTileGradientHere(int64_t side, const float* image, const Patch& tile, const float* zeros,
                               const Points& points, float* sums) {
  (side == Small::kSide ? Small::OfTile : Large::OfTile)(image, tile, zeros, points, sums);
}

void TransformKernelGradientHere(int64_t side, const Points& points, int64_t count, bool adds, float* taps) {
  (side == Small::kSide ? Small::ToKernel : Large::ToKernel)(points, count, adds, taps);
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(TransformKernelHere);
HWY_EXPORT(TransformPatchHere);
HWY_EXPORT(TransformTileHere);
HWY_EXPORT(TransformLineKernelHere);
HWY_EXPORT(TransformLinePatchHere);
HWY_EXPORT(TransformLineTileHere);
HWY_EXPORT(TransformTileGradientHere);
HWY_EXPORT(TransformKernelGradientHere);

void TransformKernel(int64_t side, const float* taps, int64_t tap_stride, int64_t count, const Points& points) {
  HWY_DYNAMIC_DISPATCH(TransformKernelHere)(side, taps, tap_stride, count, points);
}

void TransformPatch(int64_t side, const float* image, const Patch& patch, const float* zeros, const Points& points) {
  HWY_DYNAMIC_DISPATCH(TransformPatchHere)(side, image, patch, zeros, points);
}

void TransformTile(int64_t side, const Points& points, const float* bias, const float* addend, const Epilogue& epilogue,
                   const Patch& tile, float* image) {
  HWY_DYNAMIC_DISPATCH(TransformTileHere)(side, points, bias, addend, epilogue, tile, image);
}

void TransformLineKernel(const float* taps, int64_t tap_stride, int64_t count, const Points& points) {
  HWY_DYNAMIC_DISPATCH(TransformLineKernelHere)(taps, tap_stride, count, points);
}

void TransformLinePatch(const float* signal, const Samples& patch, const float* zeros, const Points& points) {
  HWY_DYNAMIC_DISPATCH(TransformLinePatchHere)(signal, patch, zeros, points);
}

void TransformLineTile(const Points& points, const float* bias, const float* addend, const Epilogue& epilogue,
                       const Samples& tile, float* signal) {
  HWY_DYNAMIC_DISPATCH(TransformLineTileHere)(points, bias, addend, epilogue, tile, signal);
}

void TransformTileGradient(int64_t side, const float* image, const Patch& tile, const float* zeros,
                           const Points& points, float* sums) {
  HWY_DYNAMIC_DISPATCH(TransformTileGradientHere)(side, image, tile, zeros, points, sums);
}

void TransformKernelGradient(int64_t side, const Points& points, int64_t count, bool adds, float* taps) {
  HWY_DYNAMIC_DISPATCH(TransformKernelGradientHere)(side, points, count, adds, taps);
}

}  // namespace graphopt::onednn
#endif
