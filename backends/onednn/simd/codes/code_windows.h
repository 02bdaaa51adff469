// Windows over an image of 8-bit codes with channels last, each channel on its own.
#pragma once

#include <algorithm>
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

// The channels go in groups of a vector of bytes. The last group ends with the last channel, and so may overlap the one
// before it, unless it is the only one.
inline int64_t FirstOfGroup(int64_t group, int64_t channels, int64_t lanes) {
  return std::max<int64_t>(std::min(group * 4 * lanes, channels - 4 * lanes), 0);
}

// Where a channel of a group comes once vectors have been interleaved into `parts`, by blocks of 16 channels.
inline int64_t InterleavedPlace(int64_t channel, int64_t parts, int64_t lanes) {
  const int64_t run = 16 / parts;
  return channel % 16 / run * (4 * lanes / parts) + channel / 16 * run + channel % run;
}

// A weight is 16 * high + low. The products of those add up in 16 bits for several taps.
struct WindowWeights {
  // For each group and each two taps: the lows and then the highs, as two for each channel, in 2 parts.
  const int8_t* nibbles;
  // So many taps at most are added up so. It is even.
  int64_t taps_at_once;
  // For each group, in 4 parts.
  const int32_t* offsets;
  const int32_t* sums;
  // Of the codes as unsigned ones.
  int32_t zero;
};

// Each window gets a row of sums, which has room for one group at least.
void SumCodeWindows(const CodeWindows& windows, const WindowWeights& weights, int32_t* sums, int64_t stride);
void MaxOfCodeWindows(const CodeWindows& windows, uint8_t* result);

}  // namespace graphopt::onednn
