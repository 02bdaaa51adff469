// One pass over a tile that turns sums, codes or floats into codes or floats.
#pragma once

#include <cstdint>

namespace graphopt::onednn {

// Rows of a tile. The stride counts elements.
struct TileView {
  enum class Kind : uint8_t { kSums, kFloats, kCodes };

  Kind kind;
  void* data;
  int64_t stride;
  // A code stands for (code ^ flip) - zero, so that signed ones are unsigned ones.
  uint8_t flip = 0;
  int32_t zero = 0;
};

// What a second tensor, scaled, does to the values.
enum class Meeting : uint8_t { kNone, kAdds, kMultiplies };

// to = clip(from * scales + shifts, met by other * other_scale), rounded or not. Codes are always rounded, and
// the bounds lie within their range. `to` may be the memory of `from`. In rounding, NaN becomes `low`.
struct Rescale {
  int64_t rows;
  int64_t columns;
  TileView from;
  // One for each column.
  const float* scales;
  const float* shifts;
  Meeting meeting;
  TileView other;
  float other_scale;
  float low;
  float high;
  bool rounds;
  TileView to;
};

void RescaleTile(const Rescale& rescale);

}  // namespace graphopt::onednn
