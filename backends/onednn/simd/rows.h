// Vectorized operations on rows of floats. A result may be the very memory of the input.
#pragma once

#include <cstdint>

namespace graphopt::onednn {

// For each of `rows` rows of `length`, which start `stride` apart.
void SoftmaxRows(const float* x, int64_t rows, int64_t length, int64_t stride, bool take_log, float* y);

struct Normalization {
  int64_t length;
  float epsilon;
  // False for RMS normalization.
  bool subtracts_mean;
  const float* scale;
  const float* bias;  // May be null.
};
void NormalizeRows(const Normalization& normalization, const float* x, int64_t rows, float* y);

// NaN wins, except that kMaxOfNumbers gives it only if there is nothing else.
enum class Fold : uint8_t { kSum, kMax, kMin, kMaxOfNumbers };

// y[j] = scale * the fold over i < count of x[i * stride + j], for j < length.
void FoldColumns(Fold fold, const float* x, int64_t count, int64_t stride, int64_t length, float scale, float* y);
// y[i] = scale * the fold of row i.
void FoldRows(Fold fold, const float* x, int64_t rows, int64_t length, float scale, float* y);

// Pixel i of y is `scale` times the fold of the pixels at x + i * window_stride + each of the offsets, which count
// floats.
struct WindowFold {
  Fold fold;
  const int64_t* offsets;
  int64_t taps;
  int64_t channels;
  int64_t windows;
  int64_t window_stride;
  float scale;
};
void FoldWindows(const WindowFold& windows, const float* x, float* y);

// Row i of y is the sum over t < taps of weights[i * taps + t] * row indices[i * taps + t] of x. Null weights are ones.
struct Blend {
  int64_t rows;
  int64_t taps;
  int64_t length;
  const int64_t* indices;
  const float* weights;
  int64_t result_stride;
};
void BlendRows(const Blend& blend, const float* x, float* y);

// y += x.
void AddRow(const float* x, int64_t length, float* y);

// y *= x.
void MultiplyRow(const float* x, int64_t length, float* y);
// Adds minus infinity to y where `keep` is 0.
void MaskRow(const uint8_t* keep, int64_t length, float* y);
// Makes y `fill` where `keep` is 0. That is a row, or else one number.
void FillRow(const uint8_t* keep, const float* fill, bool is_one_number, int64_t length, float* y);

// Rotates each pair of x[i] and x[pairs + i] by its angle.
void RotateHalves(const float* x, const float* cosines, const float* sines, int64_t pairs, float* y);

// Copies `count` runs of `bytes`, however short. The strides count bytes.
void CopyRuns(const char* from, int64_t from_stride, char* to, int64_t to_stride, int64_t bytes, int64_t count);

}  // namespace graphopt::onednn
