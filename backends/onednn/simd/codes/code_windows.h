// Windows over an image of 8-bit codes with channels last, each channel on its own.
#pragma once

#include <cstdint>

namespace graphopt::onednn {

// A run of windows. Each tap has an address in the first, and moves on by `step` bytes.
struct CodeWindows {
  bool is_signed;
  int64_t channels;
  int64_t count;
  int64_t step;
  const uint8_t* const* taps;
  // Even.
  int64_t num_taps;
};

// Weights and their sums are kept for groups of two vectors of channels, each in the order in which interleaving two
// taps leaves them. This is where a channel comes.
inline int64_t InterleavedPlace(int64_t channel, int64_t lanes) {
  const int64_t within = channel % (2 * lanes);
  return channel - within + within / 4 % 2 * lanes + within / 8 * 4 + within % 4;
}

struct WindowWeights {
  // For each group, each two taps and each channel, the two weights.
  const int16_t* pairs;
  const int32_t* offsets;
  const int32_t* sums;
  // Of the codes, as they are typed.
  int32_t zero;
};

// Each window gets a row of sums, of whole groups.
void SumCodeWindows(const CodeWindows& windows, const WindowWeights& weights, int32_t* sums, int64_t stride);
void MaxOfCodeWindows(const CodeWindows& windows, uint8_t* result);

}  // namespace graphopt::onednn
