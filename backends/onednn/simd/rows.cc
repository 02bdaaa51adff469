#include "backends/onednn/simd/rows.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/onednn/simd/rows.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "backends/onednn/simd/fetching-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphopt::onednn::HWY_NAMESPACE {
namespace {

// Sums are taken in blocks of this many terms, so that the error grows with the root of their number at most.
constexpr int64_t kBlock = 128;

HWY_INLINE Vec OrElse(Vec x, int64_t lanes, float other) {
  return lanes >= kLanes ? x : hn::IfThenElse(hn::FirstN(Tag(), lanes), x, Splat(other));
}

template <Fold kFold>
struct Folder {
  static constexpr float kExtreme = kFold == Fold::kMax ? -HUGE_VALF : HUGE_VALF;
  static constexpr float kNeutral = kFold == Fold::kSum ? 0 : (kFold == Fold::kMaxOfNumbers ? NAN : kExtreme);

  static HWY_INLINE Vec Combine(Vec a, Vec b) {
    if constexpr (kFold == Fold::kSum) return hn::Add(a, b);
    if constexpr (kFold == Fold::kMaxOfNumbers) return hn::IfThenElse(hn::Or(hn::IsNaN(a), hn::Gt(b, a)), b, a);
    return hn::IfThenElse(hn::Or(hn::IsNaN(b), kFold == Fold::kMax ? hn::Gt(b, a) : hn::Lt(b, a)), b, a);
  }

  // Over term(i) for i < count.
  template <typename Term>
  static HWY_INLINE Vec Over(int64_t count, const Term& term) {
    Vec total = Splat(kNeutral);
    for (int64_t i = 0; i < count;) {
      Vec even = Splat(kNeutral), odd = even;
      const int64_t end = std::min(i + kBlock, count);
      for (; i + 1 < end; i += 2) even = Combine(even, term(i)), odd = Combine(odd, term(i + 1));
      if (i < end) even = Combine(even, term(i++));
      total = Combine(total, Combine(even, odd));
    }
    return total;
  }

  // Over term(offset, lanes) for the vectors of a row.
  template <typename Term>
  static HWY_INLINE float Along(int64_t length, const Term& term) {
    const int64_t rest = length % kLanes;
    Vec total = Over(length / kLanes, [&](int64_t i) HWY_ATTR { return term(i * kLanes, kLanes); });
    if (rest > 0) total = Combine(total, OrElse(term(length - rest, rest), rest, kNeutral));
    if constexpr (kFold == Fold::kSum) return hn::ReduceSum(Tag(), total);
    if constexpr (kFold == Fold::kMaxOfNumbers) {
      const auto are_nan = hn::IsNaN(total);
      return hn::AllTrue(Tag(), are_nan) ? NAN
                                         : hn::ReduceMax(Tag(), hn::IfThenElse(are_nan, Splat(-HUGE_VALF), total));
    }
    if (!hn::AllFalse(Tag(), hn::IsNaN(total))) return NAN;
    return kFold == Fold::kMax ? hn::ReduceMax(Tag(), total) : hn::ReduceMin(Tag(), total);
  }
};

template <typename Body>
HWY_INLINE void WithFolder(Fold fold, const Body& body) {
  if (fold == Fold::kSum) body(Folder<Fold::kSum>());
  if (fold == Fold::kMax) body(Folder<Fold::kMax>());
  if (fold == Fold::kMin) body(Folder<Fold::kMin>());
  if (fold == Fold::kMaxOfNumbers) body(Folder<Fold::kMaxOfNumbers>());
}

HWY_FLATTEN void SoftmaxRowsHere(const float* x, int64_t rows, int64_t length, int64_t stride, bool take_log,
                                 float* y) {
  // Each pass covers several rows, so that short ones overlap their latencies. They stay in the first-level cache.
  constexpr int64_t kRows = 8, kCachedFloats = 4096;
  const int64_t most = std::clamp<int64_t>(kCachedFloats / std::max<int64_t>(length, 1), 1, kRows);
  for (; rows > 0; rows -= most, x += most * stride, y += most * stride) {
    const int64_t count = std::min(rows, most);
    float largest[kRows];
    float sums[kRows];
    for (int64_t r = 0; r < count; ++r) {
      Vec top = Splat(-HUGE_VALF);
      ForEachVector(length, [&](int64_t at, int64_t lanes) HWY_ATTR {
        top = hn::Max(top, OrElse(Load(x + r * stride + at, lanes), lanes, -HUGE_VALF));
      });
      largest[r] = hn::ReduceMax(Tag(), top);
    }
    for (int64_t r = 0; r < count; ++r) {
      sums[r] = Folder<Fold::kSum>::Along(length, [&](int64_t at, int64_t lanes) HWY_ATTR {
        const Vec shifted = hn::Sub(Load(x + r * stride + at, lanes), Splat(largest[r]));
        const Vec power = Exp(shifted);
        Store(take_log ? shifted : power, y + r * stride + at, lanes);
        return take_log ? hn::IfThenZeroElse(hn::Eq(shifted, Splat(0)), power) : power;
      });
      if (!take_log) continue;
      // The maximum adds 1 to the sum, beside which the others could vanish. So the logarithm is of 1 plus those.
      const float maxima = Folder<Fold::kSum>::Along(length, [&](int64_t at, int64_t lanes) HWY_ATTR {
        return hn::IfThenElseZero(hn::Eq(Load(y + r * stride + at, lanes), Splat(0)), Splat(1));
      });
      sums[r] += maxima - 1;
    }
    for (int64_t r = 0; r < count; ++r) {
      const Vec factor = Splat(take_log ? 1 : 1 / sums[r]);
      const Vec offset = Splat(take_log ? std::log1p(sums[r]) : 0);
      ForEachVector(length, [row = y + r * stride, factor, offset](int64_t at, int64_t lanes) HWY_ATTR {
        Store(hn::MulSub(Load(row + at, lanes), factor, offset), row + at, lanes);
      });
    }
  }
}

HWY_FLATTEN void NormalizeRowsHere(const Normalization& normalization, const float* x, int64_t rows, float* y) {
  const auto [length, epsilon, subtracts_mean, scale, bias] = normalization;
  const float share = 1.0F / static_cast<float>(length);
  for (; rows > 0; --rows, x += length, y += length) {
    const auto element = [&](int64_t at, int64_t lanes) HWY_ATTR { return Load(x + at, lanes); };
    // The elements are summed as their distances from the first, so equal ones have an exact mean however large.
    const float origin = x[0];
    const auto distance = [&](int64_t at, int64_t lanes)
                              HWY_ATTR { return hn::Sub(element(at, lanes), Splat(origin)); };
    const Vec mean = Splat(subtracts_mean ? origin + Folder<Fold::kSum>::Along(length, distance) * share : 0);
    const float squares = Folder<Fold::kSum>::Along(length, [&](int64_t at, int64_t lanes) HWY_ATTR {
      const Vec deviation = hn::Sub(element(at, lanes), mean);
      return hn::Mul(deviation, deviation);
    });
    const Vec factor = hn::Div(Splat(1), hn::Sqrt(Splat(squares * share + epsilon)));
    ForEachVector(length, [&](int64_t at, int64_t lanes) HWY_ATTR {
      const Vec normal = hn::Mul(hn::Sub(element(at, lanes), mean), factor);
      Store(hn::MulAdd(normal, Load(scale + at, lanes), bias ? Load(bias + at, lanes) : Splat(-0.0F)), y + at, lanes);
    });
  }
}

HWY_FLATTEN void FoldColumnsHere(Fold fold, const float* x, int64_t count, int64_t stride, int64_t length, float scale,
                                 float* y) {
  WithFolder(fold, [&](auto folder) HWY_ATTR {
    // A band of rows at a time, so that memory is read in order.
    const int64_t band = std::max<int64_t>(32, std::lround(std::sqrt(count)));
    for (int64_t first = 0; first < count; first += band) {
      const int64_t rows = std::min(band, count - first);
      ForEachVector(length, [&](int64_t at, int64_t lanes) HWY_ATTR {
        Vec total = folder.Over(rows, [&](int64_t i) HWY_ATTR {
          return LoadFetching(x + (first + i) * stride + at, lanes, band * stride);
        });
        if (first > 0) total = folder.Combine(total, Load(y + at, lanes));
        Store(first + rows == count ? hn::Mul(total, Splat(scale)) : total, y + at, lanes);
      });
    }
  });
}

HWY_FLATTEN void FoldRowsHere(Fold fold, const float* x, int64_t rows, int64_t length, float scale, float* y) {
  WithFolder(fold, [&](auto folder) HWY_ATTR {
    for (int64_t row = 0; row < rows; ++row) {
      y[row] = scale * folder.Along(length, [&](int64_t at, int64_t lanes)
                                                HWY_ATTR { return LoadFetching(x + row * length + at, lanes); });
    }
  });
}

HWY_FLATTEN void FoldWindowsHere(const WindowFold& w, const float* x, float* y) {
  WithFolder(w.fold, [&]<typename F>(F) HWY_ATTR {
    const int64_t taps = w.taps, channels = w.channels;
    const int64_t* const offsets = w.offsets;
    const Vec scale = Splat(w.scale);
    for (int64_t window = 0; window < w.windows; ++window, x += w.window_stride, y += channels) {
      int64_t first = 0;
      // Four vectors at a time share the look-up of each offset.
      for (; first + 4 * kLanes <= channels && taps <= kBlock; first += 4 * kLanes) {
        Vec folded[4];
        for (int v = 0; v < 4; ++v) folded[v] = Load(x + offsets[0] + first + v * kLanes);
        for (int64_t tap = 1; tap < taps; ++tap) {
          const float* from = x + offsets[tap] + first;
          for (int v = 0; v < 4; ++v) folded[v] = F::Combine(folded[v], Load(from + v * kLanes));
        }
        for (int v = 0; v < 4; ++v) Store(hn::Mul(folded[v], scale), y + first + v * kLanes);
      }
      ForEachVector(channels - first, [&](int64_t at, int64_t lanes) HWY_ATTR {
        const auto term = [&](int64_t tap) HWY_ATTR { return Load(x + offsets[tap] + first + at, lanes); };
        Vec folded = Splat(-HUGE_VALF);
        // This skips NaN too, and is right unless the window has nothing larger.
        if constexpr (std::is_same_v<F, Folder<Fold::kMaxOfNumbers>>) {
          for (int64_t tap = 0; tap < taps; ++tap)
            folded = hn::IfThenElse(hn::Gt(term(tap), folded), term(tap), folded);
        }
        if (!hn::AllFalse(Tag(), hn::Eq(folded, Splat(-HUGE_VALF)))) folded = F::Over(taps, term);
        Store(hn::Mul(folded, scale), y + first + at, lanes);
      });
    }
  });
}

HWY_FLATTEN void BlendRowsHere(const Blend& blend, const float* x, float* y) {
  auto [rows, taps, length, indices, weights, result_stride] = blend;
  if (length == 1 && taps == 2 && weights) {
    for (int64_t i = 0; i < 2 * rows; i += 2, y += result_stride)
      *y = weights[i] * x[indices[i]] + weights[i + 1] * x[indices[i + 1]];
    return;
  }
  for (int64_t first = 0; first < rows * taps; first += taps, y += result_stride) {
    const auto weight = [&](int64_t tap) { return weights ? weights[first + tap] : 1; };
    const auto source = [&](int64_t tap) { return x + indices[first + tap] * length; };
    if (length == 1) {
      float sum = weight(0) * *source(0);
      for (int64_t tap = 1; tap < taps; ++tap) sum += weight(tap) * *source(tap);
      *y = sum;
    } else if (taps == 2) {
      ForEachVector(length, [y, a = source(0), b = source(1), u = Splat(weight(0)), v = Splat(weight(1))](
                                int64_t at, int64_t lanes) HWY_ATTR {
        Store(hn::MulAdd(Load(a + at, lanes), u, hn::Mul(Load(b + at, lanes), v)), y + at, lanes);
      });
    } else {
      ForEachVector(length, [&](int64_t at, int64_t lanes) HWY_ATTR {
        Vec sum = hn::Mul(Load(source(0) + at, lanes), Splat(weight(0)));
        for (int64_t tap = 1; tap < taps; ++tap)
          sum = hn::MulAdd(Load(source(tap) + at, lanes), Splat(weight(tap)), sum);
        Store(sum, y + at, lanes);
      });
    }
  }
}

HWY_FLATTEN void AddRowHere(const float* x, int64_t length, float* y) {
  ForEachVector(length, [&](int64_t at, int64_t lanes)
                            HWY_ATTR { Store(hn::Add(Load(x + at, lanes), Load(y + at, lanes)), y + at, lanes); });
}

HWY_FLATTEN void MultiplyRowHere(const float* x, int64_t length, float* y) {
  ForEachVector(length, [&](int64_t at, int64_t lanes)
                            HWY_ATTR { Store(hn::Mul(Load(x + at, lanes), Load(y + at, lanes)), y + at, lanes); });
}

HWY_INLINE auto AreFalse(const uint8_t* flags, int64_t lanes) {
  const hn::RebindToSigned<Tag> ints;
  const auto wide = hn::PromoteTo(ints, hn::LoadN(hn::Rebind<uint8_t, Tag>(), flags, lanes));
  return hn::RebindMask(Tag(), hn::Eq(wide, hn::Zero(ints)));
}

HWY_FLATTEN void MaskRowHere(const uint8_t* keep, int64_t length, float* y) {
  ForEachVector(length, [&](int64_t at, int64_t lanes) HWY_ATTR {
    const Vec addend = hn::IfThenElseZero(AreFalse(keep + at, lanes), Splat(-HUGE_VALF));
    Store(hn::Add(Load(y + at, lanes), addend), y + at, lanes);
  });
}

HWY_FLATTEN void FillRowHere(const uint8_t* keep, const float* fill, bool is_one_number, int64_t length, float* y) {
  ForEachVector(length, [&](int64_t at, int64_t lanes) HWY_ATTR {
    const Vec other = is_one_number ? Splat(*fill) : Load(fill + at, lanes);
    Store(hn::IfThenElse(AreFalse(keep + at, lanes), other, Load(y + at, lanes)), y + at, lanes);
  });
}

HWY_FLATTEN void RotateHalvesHere(const float* x, const float* cosines, const float* sines, int64_t pairs, float* y) {
  ForEachVector(pairs, [&](int64_t at, int64_t lanes) HWY_ATTR {
    const Vec a = Load(x + at, lanes), b = Load(x + pairs + at, lanes);
    const Vec cosine = Load(cosines + at, lanes), sine = Load(sines + at, lanes);
    Store(hn::NegMulAdd(b, sine, hn::Mul(a, cosine)), y + at, lanes);
    Store(hn::MulAdd(a, sine, hn::Mul(b, cosine)), y + pairs + at, lanes);
  });
}

// Two moves, which may overlap, cover any length from kBytes to twice that.
template <size_t kBytes>
HWY_INLINE void CopyShortRuns(const char* from, int64_t from_stride, char* to, int64_t to_stride, size_t bytes,
                              int64_t count) {
  if constexpr (kBytes > 1) {
    if (bytes < kBytes) return CopyShortRuns<kBytes / 2>(from, from_stride, to, to_stride, bytes, count);
  }
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_stride, from + i * from_stride, kBytes);
    if (bytes > kBytes)
      std::memcpy(to + i * to_stride + bytes - kBytes, from + i * from_stride + bytes - kBytes, kBytes);
  }
}

void CopyRunsHere(const char* from, int64_t from_stride, char* to, int64_t to_stride, int64_t bytes, int64_t count) {
  constexpr int64_t kShort = 128;
  if (bytes > 2 * kShort) {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_stride, from + i * from_stride, bytes);
  } else if (bytes > 0) {
    CopyShortRuns<kShort>(from, from_stride, to, to_stride, bytes, count);
  }
}

}  // namespace
}  // namespace graphopt::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphopt::onednn {

HWY_EXPORT(SoftmaxRowsHere);
HWY_EXPORT(NormalizeRowsHere);
HWY_EXPORT(FoldColumnsHere);
HWY_EXPORT(FoldRowsHere);
HWY_EXPORT(FoldWindowsHere);
HWY_EXPORT(BlendRowsHere);
HWY_EXPORT(AddRowHere);
HWY_EXPORT(MultiplyRowHere);
HWY_EXPORT(MaskRowHere);
HWY_EXPORT(FillRowHere);
HWY_EXPORT(RotateHalvesHere);
HWY_EXPORT(CopyRunsHere);

void SoftmaxRows(const float* x, int64_t rows, int64_t length, int64_t stride, bool take_log, float* y) {
  HWY_DYNAMIC_DISPATCH(SoftmaxRowsHere)(x, rows, length, stride, take_log, y);
}

void NormalizeRows(const Normalization& normalization, const float* x, int64_t rows, float* y) {
  HWY_DYNAMIC_DISPATCH(NormalizeRowsHere)(normalization, x, rows, y);
}

void FoldColumns(Fold fold, const float* x, int64_t count, int64_t stride, int64_t length, float scale, float* y) {
  HWY_DYNAMIC_DISPATCH(FoldColumnsHere)(fold, x, count, stride, length, scale, y);
}

void FoldRows(Fold fold, const float* x, int64_t rows, int64_t length, float scale, float* y) {
  HWY_DYNAMIC_DISPATCH(FoldRowsHere)(fold, x, rows, length, scale, y);
}

void FoldWindows(const WindowFold& windows, const float* x, float* y) {
  HWY_DYNAMIC_DISPATCH(FoldWindowsHere)(windows, x, y);
}

void BlendRows(const Blend& blend, const float* x, float* y) { HWY_DYNAMIC_DISPATCH(BlendRowsHere)(blend, x, y); }
void AddRow(const float* x, int64_t length, float* y) { HWY_DYNAMIC_DISPATCH(AddRowHere)(x, length, y); }
void MultiplyRow(const float* x, int64_t length, float* y) { HWY_DYNAMIC_DISPATCH(MultiplyRowHere)(x, length, y); }
void MaskRow(const uint8_t* keep, int64_t length, float* y) { HWY_DYNAMIC_DISPATCH(MaskRowHere)(keep, length, y); }

void FillRow(const uint8_t* keep, const float* fill, bool is_one_number, int64_t length, float* y) {
  HWY_DYNAMIC_DISPATCH(FillRowHere)(keep, fill, is_one_number, length, y);
}

void RotateHalves(const float* x, const float* cosines, const float* sines, int64_t pairs, float* y) {
  HWY_DYNAMIC_DISPATCH(RotateHalvesHere)(x, cosines, sines, pairs, y);
}

void CopyRuns(const char* from, int64_t from_stride, char* to, int64_t to_stride, int64_t bytes, int64_t count) {
  HWY_DYNAMIC_DISPATCH(CopyRunsHere)(from, from_stride, to, to_stride, bytes, count);
}

}  // namespace graphopt::onednn
#endif
