#include "passes/quantize/weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "ir/types/spill.h"

namespace graphopt::quantize {
namespace {

// Calls visit(channel, its weights, where the first lies, the distance between them).
template <typename Visit>
void ForEachChannel(const Unit& unit, int64_t length, const Visit& visit) {
  const absl::Span<const float> all = unit.weights.values<float>();
  const int64_t depth = unit.depth(), step = unit.channel_axis == 0 ? 1 : unit.channels();
  std::vector<float> row(length);
  for (int64_t channel = 0; channel < unit.channels(); ++channel) {
    const int64_t first = unit.channel_axis == 0 ? channel * depth : channel;
    for (int64_t i = 0; i < depth; ++i) row[i] = all[first + i * step];
    visit(channel, absl::MakeConstSpan(row), first, step);
  }
  ReleasePages(unit.weights);
}

// To the nearest integer, in a form that compilers vectorize.
float Rounded(float x, float low, float high) {
  constexpr float kRounder = 0x1.8p23F;
  x = x < low ? low : x;
  return ((x > high ? high : x) + kRounder) - kRounder;
}

float SymmetricScale(absl::Span<const float> weights) {
  const auto [least, most] = std::ranges::minmax(weights);
  const float scale = std::max(-least, most) / INT8_MAX;
  return std::isnormal(scale) ? scale : 0;
}

struct BlockCoding {
  float scale = 0;
  float zero = 0;
};

constexpr float kTopNibble = 15;

// Refits the scale to the codes that `coding` gives, and returns by how much they then lower the squared error.
float Refit(absl::Span<const float> weights, const float* importance, BlockCoding& coding) {
  constexpr size_t kAtOnce = 8;
  std::array<float, kAtOnce> along{}, squares{};
  const float inverse = 1 / coding.scale, low = -coding.zero, high = kTopNibble - coding.zero;
  for (size_t first = 0; first < weights.size(); first += kAtOnce) {
    for (size_t i = 0; i < kAtOnce; ++i) {
      const float code = Rounded(weights.data()[first + i] * inverse, low, high),
                  weighted = importance[first + i] * code;
      along[i] += weighted * weights.data()[first + i];
      squares[i] += weighted * code;
    }
  }
  const float product = std::reduce(along.begin(), along.end()), square = std::reduce(squares.begin(), squares.end());
  if (!std::isnormal(product / square)) return 0;
  coding.scale = product / square;
  return product * coding.scale;
}

BlockCoding SearchNibbles(absl::Span<const float> weights, const float* importance) {
  const auto [least, most] = std::ranges::minmax(weights);
  const float low = std::min(least, 0.0F), plain = (std::max(most, 0.0F) - low) / kTopNibble;
  if (!std::isnormal(plain)) return {};
  BlockCoding best{plain, Rounded(-low / plain, 0, kTopNibble)};
  float best_gain = 0;
  for (const float zero : {std::floor(-low / plain), std::ceil(-low / plain)}) {
    for (const float factor : {0.84F, 0.88F, 0.92F, 0.95F, 0.98F, 1.0F, 1.03F, 1.06F}) {
      BlockCoding coding{plain * factor, std::min(zero, kTopNibble)};
      const float gain = Refit(weights, importance, coding);
      if (gain > best_gain) best_gain = gain, best = coding;
    }
  }
  return best;
}

// Relative to its mean, and never nothing: other inputs may use what these have not.
std::vector<float> WeightsOfErrors(absl::Span<const double> importance, int64_t length) {
  constexpr double kLeast = 0.1;
  const double mean = std::reduce(importance.begin(), importance.end()) / static_cast<double>(importance.size());
  std::vector<float> weights(length, 1);
  for (size_t i = 0; std::isnormal(mean) && i < importance.size(); ++i)
    weights[i] = static_cast<float>(importance[i] / mean + kLeast);
  return weights;
}

}  // namespace

CodedWeights ByChannels(const Unit& unit, absl::Span<const float> least_scales) {
  Tensor codes(DType::kUint8, unit.weights.sizes()), scales(DType::kFloat32, {unit.channels()});
  const absl::Span<uint8_t> to = codes.mutable_values<uint8_t>();
  ForEachChannel(
      unit, unit.depth(), [&](int64_t channel, absl::Span<const float> weights, int64_t first, int64_t step) {
        float scale = std::max(SymmetricScale(weights), least_scales[channel]);
        if (!std::isnormal(scale)) scale = 1;
        scales.mutable_values<float>()[channel] = scale;
        for (int64_t i = 0; i < std::ssize(weights); ++i)
          to[first + i * step] = static_cast<uint8_t>(kMiddleCode + Rounded(weights[i] / scale, -INT8_MAX, INT8_MAX));
      });
  return {KeepOrSpill(codes), scales};
}

CodedWeights ByBlocks(const Unit& unit, const ops::BlockFormat& format, absl::Span<const double> importance) {
  const int64_t blocks = format.blocks(), size = format.block_size;
  const bool has_nibbles = format.bits == 4;
  const std::vector<float> counted = WeightsOfErrors(importance, blocks * size);
  Tensor codes(DType::kUint8, {unit.channels(), blocks, format.code_bytes() / blocks});
  Tensor scales(DType::kFloat32, {unit.channels(), blocks}),
      zeros(DType::kUint8, {unit.channels(), format.zero_bytes()});
  ForEachChannel(unit, blocks * size, [&](int64_t row, absl::Span<const float> weights, int64_t, int64_t) {
    uint8_t* const packed = &codes.mutable_values<uint8_t>()[row * format.code_bytes()];
    for (int64_t block = 0; block < blocks; ++block) {
      const absl::Span<const float> own = weights.subspan(block * size, size);
      const auto [scale, zero] = has_nibbles
                                     ? SearchNibbles(own, &counted[block * size])
                                     : BlockCoding{SymmetricScale(own), static_cast<float>(format.usual_zero())};
      scales.mutable_values<float>()[row * blocks + block] = scale;
      format.SetCode(&zeros.mutable_values<uint8_t>()[row * format.zero_bytes()], block, static_cast<int>(zero));
      const float top = has_nibbles ? kTopNibble : UINT8_MAX;
      for (int64_t i = 0; i < size; ++i) {
        const float code = zero + (scale == 0 ? 0 : Rounded(own[i] / scale, -zero, top - zero));
        format.SetCode(packed, block * size + i, static_cast<int>(code));
      }
    }
  });
  return {KeepOrSpill(codes), KeepOrSpill(scales), has_nibbles ? zeros : Tensor()};
}

}  // namespace graphopt::quantize
