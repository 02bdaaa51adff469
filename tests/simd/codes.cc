#include <algorithm>
#include <cstring>

#include "backends/onednn/simd/codes/block_panel.h"
#include "backends/onednn/simd/codes/code_panel.h"
#include "backends/onednn/simd/codes/code_windows.h"
#include "backends/onednn/simd/codes/conversions.h"
#include "backends/onednn/simd/codes/rescale.h"
#include "backends/rounding.h"
#include "tests/simd/checks.h"

namespace graphopt::onednn::simd {
namespace {

using Bytes = std::vector<uint8_t>;

void CheckConversions(Checks& checks, int64_t length) {
  // Halves have ties, and some saturate.
  Floats x = checks.RandomInts<float>(length, -400, 400), y(length);
  x.back() = kNan;
  const float scale = 2;
  const uint8_t zero = 100;
  Bytes codes(length);
  const auto code_of = [&](int64_t i) {
    return std::isnan(x[i]) ? 0 : std::clamp(std::nearbyint(x[i] / 2) + 100, 0.0F, 255.0F);
  };
  Quantize({false, false, &scale, &zero}, x.data(), length, codes.data());
  checks.Each("quantizing", codes, 0, code_of);
  Dequantize({false, false, &scale, &zero}, codes.data(), length, y.data());
  checks.Each("dequantizing", y, 0, [&](int64_t i) { return (codes[i] - 100) * 2; });
  const Interval interval = IntervalAroundZero(x.data(), length);
  checks.Each("the range of a tensor", Floats{interval.least, interval.most}, 0, [&](int64_t end) {
    float extreme = 0;
    for (const float value : x) extreme = end == 0 ? std::fmin(extreme, value) : std::fmax(extreme, value);
    return extreme;
  });

  const Floats halves(RoundUp(length, 64), 0.5F), zeros(halves.size());
  std::ranges::fill(codes, 1);
  RescaleTile({.rows = 1,
               .columns = length,
               .from = {TileView::Kind::kFloats, x.data(), length},
               .scales = halves.data(),
               .shifts = zeros.data(),
               .low = -100,
               .high = 155,
               .rounds = true,
               .to = {TileView::Kind::kCodes, codes.data(), length, 0, zero}});
  checks.Each("rescaling", codes, 0, code_of);
}

void CheckCodePanels(Checks& checks, int64_t width) {
  constexpr int64_t kRows = 7, kGroups = 9, kDepth = 4 * kGroups;
  const auto panel = checks.RandomInts<int8_t>(kDepth * width, -128, 127);
  const auto offsets = checks.RandomInts<int32_t>(width, -999, 999);
  for (const Dot dot : {Dot::kBytes, Dot::kShorts}) {
    const Bytes codes = checks.RandomInts<uint8_t>(kRows * kDepth, 0, dot == Dot::kBytes ? 127 : 255);
    Bytes left(2 * codes.size());
    (dot == Dot::kBytes ? CopyCodes : WidenCodes)({codes.data(), kRows, kGroups, 0}, left.data());
    std::vector<int32_t> sums(kRows * width);
    MultiplyCodePanel({dot, kRows, width, kGroups, left.data(), dot == Dot::kBytes ? kDepth : 2 * kDepth, panel.data(),
                       nullptr, offsets.data(), offsets.data(), 3, sums.data(), width});
    checks.Each("a panel of codes", sums, 0, [&](int64_t i) {
      return SumOf(kDepth,
                   [&](int64_t k) {
                     return codes[i / width * kDepth + k] * panel[(k / 4 * width + i % width) * 4 + k % 4];
                   }) -
             2 * offsets[i % width];
    });
  }
}

void CheckBlockPanels(Checks& checks, int64_t columns) {
  constexpr int64_t kRows = 5, kBlock = 32;
  const int64_t width = PanelColumns();
  for (const int64_t bits : {4, 8}) {
    const BlockPanelFormat format{bits, kBlock, 1, BlockPanelFormat::Zeros::kUsual};
    const Floats scales = checks.RandomFloats(width);
    Bytes panel = checks.RandomInts<uint8_t>(format.block_bytes() * width, 0, 255);
    std::memcpy(panel.data(), scales.data(), width * sizeof(float));
    const auto weight = [&](int64_t k, int64_t column) {
      const int64_t bit = k * bits, byte = 4 * (width + bit / 32 * width + column) + bit % 32 / 8;
      return static_cast<float>((panel[byte] >> bit % 8) % (1 << bits) - (1 << (bits - 1))) * scales[column];
    };
    // With 127 in each row, rounding it changes nothing.
    Floats left = checks.RandomInts<float>(kRows * kBlock, -127, 127), rounded(kRows * format.rounded_floats()),
           y(kRows * columns);
    for (int64_t row = 0; row < kRows; ++row) {
      left[row * kBlock] = 127;
      RoundRow(format, &left[row * kBlock], kBlock, &rounded[row * format.rounded_floats()]);
    }
    const auto expected = [&](int64_t i) {
      return SumOf(kBlock, [&](int64_t k) { return double{left[i / columns * kBlock + k]} * weight(k, i % columns); });
    };
    MultiplyFloatRows(format, {kRows, columns, kBlock, left.data(), kBlock, panel.data(), y.data(), columns});
    checks.Each("blocks times floats", y, 1e-3, expected);
    std::ranges::fill(y, kNan);
    MultiplyRoundedRows(
        format, {kRows, columns, kBlock, rounded.data(), format.rounded_floats(), panel.data(), y.data(), columns},
        false);
    checks.Each("blocks times rounded rows", y, 1e-3, expected);
  }
}

void CheckCodeWindows(Checks& checks, int64_t channels) {
  const Bytes image = checks.RandomInts<uint8_t>(4 * channels, 0, 255);
  const std::array taps = {image.data(), &image[channels]};
  const CodeWindows windows{false, channels, 3, channels, taps.data(), 2};
  Bytes largest(3 * channels);
  MaxOfCodeWindows(windows, largest.data());
  checks.Each("maxima of codes", largest, 0, [&](int64_t i) { return std::max(image[i], image[i + channels]); });

  // Each weight is 16 * 3 + 3.
  const int64_t stride = RoundUp(channels, 4 * VectorLanes());
  const std::vector<int8_t> nibbles(4 * stride, 3);
  const std::vector<int32_t> zeros(stride);
  std::vector<int32_t> padded(3 * stride), sums;
  SumCodeWindows(windows, {nibbles.data(), 2, zeros.data(), zeros.data(), 0}, padded.data(), stride);
  sums.reserve(largest.size());
  for (int64_t i = 0; i < 3 * channels; ++i) sums.push_back(padded[i / channels * stride + i % channels]);
  checks.Each("windows of codes", sums, 0, [&](int64_t i) { return 51 * (image[i] + image[i + channels]); });
}

}  // namespace

void CheckCodes(Checks& checks, int64_t length) {
  const int64_t columns = std::min(length, PanelColumns());
  CheckConversions(checks, length);
  CheckCodePanels(checks, RoundUp(columns, VectorLanes()));
  CheckBlockPanels(checks, columns);
  CheckCodeWindows(checks, length);
}

}  // namespace graphopt::onednn::simd
