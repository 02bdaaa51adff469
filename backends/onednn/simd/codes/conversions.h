// Vectorized conversions between floats and 8-bit codes, with ONNX's rounding.
#pragma once

#include <cstdint>

namespace graphopt::onednn {

// A code stands for (code - zero point) * scale.
struct Coding {
  bool is_signed;
  // Whether each element has a scale and a zero point of its own.
  bool varies;
  const float* scales;
  // Codes, or null for zeros.
  const uint8_t* zero_points;
};

// NaN gives the lowest code.
void Quantize(const Coding& coding, const float* x, int64_t count, uint8_t* codes);
void Dequantize(const Coding& coding, const uint8_t* codes, int64_t count, float* y);

struct Interval {
  float least = 0;
  float most = 0;
};

// The smallest interval that holds 0 and all of `x` that is not NaN.
Interval IntervalAroundZero(const float* x, int64_t count);

}  // namespace graphopt::onednn
