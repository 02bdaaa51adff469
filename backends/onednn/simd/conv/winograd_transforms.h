// The transforms of Winograd's F(4x4, 3x3) and F(2x2, 3x3), where `side` is the 4 or the 2. A patch of 6x6 pixels and a
// 3x3 kernel each become 36 points; the products of those, point by point, become a tile of 4x4 pixels of the
// convolution. Pixels are runs of channels.
#pragma once

#include <cstdint>

#include "backends/onednn/elementwise/epilogue.h"

namespace graphopt::onednn {

inline constexpr int64_t kTaps = 9;
constexpr int64_t PatchSide(int64_t side) { return side + 2; }
constexpr int64_t PointCount(int64_t side) { return PatchSide(side) * PatchSide(side); }

// The values of a channel lie `stride` floats apart, and each is followed by those of the next channels, padded to
// whole vectors.
struct Points {
  float* data;
  int64_t stride;

  Points operator+(int64_t offset) const { return {data + offset, stride}; }
  float* operator[](int64_t point) const { return data + point * stride; }
};

// A part of one channels-last image, which may reach beyond it.
struct Patch {
  int64_t height;
  int64_t width;
  // Floats from one pixel to the next.
  int64_t pixel_stride;
  int64_t top;
  int64_t left;
  int64_t channels;
};

// From nine arrays of `count` floats, each `tap_stride` after the one before.
void TransformKernel(int64_t side, const float* taps, int64_t tap_stride, int64_t count, const Points& points);

// `zeros` stands in for the pixels outside the image.
void TransformPatch(int64_t side, const float* image, const Patch& patch, const float* zeros, const Points& points);

// image = activation(transform(points) + bias + addend), where the image is. `bias` and `addend` may be null, and
// `addend` is laid out like the image.
void TransformTile(int64_t side, const Points& points, const float* bias, const float* addend, const Epilogue& epilogue,
                   const Patch& tile, float* image);

// F(4, 3) along one axis: 6 samples and 3 taps each become 6 points, whose products become 4 samples.
inline constexpr int64_t kLineSamples = 4;
inline constexpr int64_t kLinePoints = PatchSide(kLineSamples);

// Some samples of a signal with channels last: those at `first`, `first + step` and so on, which may lie beyond it.
struct Samples {
  int64_t length;
  // Floats from one sample to the next.
  int64_t sample_stride;
  int64_t first;
  int64_t step;
  int64_t channels;
};

// These are like the three above, but the points of a patch are not padded.
void TransformLineKernel(const float* taps, int64_t tap_stride, int64_t count, const Points& points);
void TransformLinePatch(const float* signal, const Samples& patch, const float* zeros, const Points& points);
void TransformLineTile(const Points& points, const float* bias, const float* addend, const Epilogue& epilogue,
                       const Samples& tile, float* signal);

// The transforms are linear, so gradients go back through their transposes.

// That of TransformTile. The tile's pixels are also added to `sums`.
void TransformTileGradient(int64_t side, const float* image, const Patch& tile, const float* zeros,
                           const Points& points, float* sums);

// That of TransformKernel. It gives nine adjacent arrays of `count` floats, or adds to them.
void TransformKernelGradient(int64_t side, const Points& points, int64_t count, bool adds, float* taps);

}  // namespace graphopt::onednn
