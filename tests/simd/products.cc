#include <algorithm>

#include "backends/onednn/simd/conv/depthwise.h"
#include "backends/onednn/simd/conv/window_sums.h"
#include "backends/onednn/simd/conv/winograd_transforms.h"
#include "backends/onednn/simd/in_place.h"
#include "backends/onednn/simd/panel.h"
#include "backends/rounding.h"
#include "tests/simd/checks.h"

namespace graphopt::onednn::simd {
namespace {

void CheckPanels(Checks& checks, int64_t columns) {
  constexpr int64_t kRows = 11, kDepth = 21;
  const int64_t width = RoundUp(columns, VectorLanes());
  // Sixteenths are exact in each narrow type.
  const auto sixteenths = [&](int64_t count) {
    Floats values = checks.RandomInts<float>(count, -16, 16);
    for (float& value : values) value /= 16;
    return values;
  };
  const Floats left = sixteenths(kRows * kDepth), right = sixteenths(columns * kDepth);
  const Floats bias = checks.RandomFloats(columns), addend = checks.RandomFloats(kRows * columns);
  Floats panel(kDepth * width), narrow(panel.size()), pairs(left.size()), result(kRows * columns);
  PackPanel(right.data(), 1, kDepth, kDepth, columns, 1, panel.data());
  PanelProduct product{kRows,        columns,       kDepth,  left.data(), kDepth,
                       panel.data(), result.data(), columns, bias.data(), addend.data()};
  const auto check = [&](std::string_view what) {
    std::ranges::fill(result, kNan);
    MultiplyPanel(product);
    checks.Each(what, result, 1e-5, [&](int64_t i) {
      return bias[i % columns] + addend[i] +
             SumOf(kDepth, [&](int64_t k) { return left[i / columns * kDepth + k] * right[i % columns * kDepth + k]; });
    });
  };
  check("a panel");
  product.panel = narrow.data();
  for (const DType type : {DType::kFloat16, DType::kBfloat16}) {
    NarrowPanel(panel.data(), std::ssize(panel), type, narrow.data());
    product.panel_type = type;
    check("a narrow panel");
  }
  PairPanel(panel.data(), kDepth, width, narrow.data());
  PairRows(left.data(), kDepth, kRows, kDepth, pairs.data());
  product.left = pairs.data();
  product.depth = product.left_stride = CeilDiv(kDepth, 2);
  product.pairs = Pairs::kEmulated;
  check("a panel of pairs");
}

void CheckThinProducts(Checks& checks, int64_t length) {
  constexpr int64_t kRows = 3, kCount = 9;
  const Floats left = checks.RandomFloats(kRows * length), matrix = checks.RandomFloats(kCount * length);
  Floats dots(kRows * kCount), weighed(kRows * length);
  DotWithRows({kRows, left.data(), length, matrix.data(), length, kCount, length, dots.data(), kCount});
  checks.Each("dots with rows", dots, 1e-5, [&](int64_t i) {
    return SumOf(length, [&](int64_t k) { return left[i / kCount * length + k] * matrix[i % kCount * length + k]; });
  });
  WeighRows({kRows, dots.data(), kCount, matrix.data(), length, kCount, length, weighed.data(), length});
  checks.Each("weighed rows", weighed, 1e-5, [&](int64_t i) {
    return SumOf(kCount, [&](int64_t k) { return dots[i / length * kCount + k] * matrix[k * length + i % length]; });
  });
  Floats sums(2 * kRows);
  SumWindows({.windows = 2,
              .channels = kRows,
              .rows = 1,
              .run = length,
              .image = matrix.data(),
              .window_stride = length,
              .weights = left.data(),
              .weight_channel_stride = length,
              .result = sums.data()});
  checks.Each("sums of windows", sums, 1e-5, [&](int64_t i) { return dots[i % kRows * kCount + i / kRows]; });
}

// Of a square image and weights that have the channels last, each channel on its own, with one pixel of padding.
double DepthwiseAt(const Floats& image, const Floats& weights, int64_t side, int64_t row, int64_t column,
                   int64_t channel) {
  const int64_t channels = std::ssize(weights) / kTaps;
  return SumOf(kTaps, [&](int64_t tap) {
    const int64_t y = row + tap / 3 - 1, x = column + tap % 3 - 1;
    return y < 0 || y >= side || x < 0 || x >= side
               ? 0
               : image[(y * side + x) * channels + channel] * weights[tap * channels + channel];
  });
}

void CheckConvolutions(Checks& checks, int64_t channels) {
  constexpr int64_t kSide = 9;
  const int64_t width = RoundUp(channels, VectorLanes());
  const Floats image = checks.RandomFloats(kSide * kSide * channels), weights = checks.RandomFloats(kTaps * channels),
               zeros(width);
  for (const int64_t side : {2, 4}) {
    Floats kernel(PointCount(side) * width), points(kernel.size()), result(image.size());
    TransformKernel(side, weights.data(), channels, channels, {kernel.data(), width});
    for (int64_t top = 0; top < kSide; top += side) {
      for (int64_t left = 0; left < kSide; left += side) {
        TransformPatch(side, image.data(), {kSide, kSide, channels, top - 1, left - 1, channels}, zeros.data(),
                       {points.data(), width});
        std::ranges::transform(points, kernel, points.begin(), std::multiplies());
        TransformTile(side, {points.data(), width}, nullptr, nullptr, kNoEpilogue,
                      {kSide, kSide, channels, top, left, channels}, result.data());
      }
    }
    checks.Each("Winograd", result, 1e-4, [&](int64_t i) {
      return DepthwiseAt(image, weights, kSide, i / channels / kSide, i / channels % kSide, i % channels);
    });
  }
  Floats panel(kTaps * width);
  PackPanel(weights.data(), channels, 1, kTaps, channels, 1, panel.data());
  for (const int64_t stride : {1, 2}) {
    Floats row(CeilDiv(kSide, stride) * channels);
    ConvolveDepthwise({3,
                       stride,
                       1,
                       1,
                       kSide,
                       CeilDiv(kSide, stride),
                       channels,
                       {image.data(), &image[kSide * channels], &image[2 * kSide * channels]},
                       3,
                       channels,
                       panel.data(),
                       nullptr,
                       &kNoEpilogue,
                       row.data(),
                       channels});
    checks.Each("a depthwise row", row, 1e-5,
                [&](int64_t i) { return DepthwiseAt(image, weights, kSide, 1, i / channels * stride, i % channels); });
  }
}

}  // namespace

void CheckProducts(Checks& checks, int64_t length) {
  CheckPanels(checks, std::min(length, PanelColumns()));
  CheckThinProducts(checks, length);
  CheckConvolutions(checks, std::min(length, PanelColumns()));
}

}  // namespace graphopt::onednn::simd
