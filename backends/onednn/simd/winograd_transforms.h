// The three transforms of Winograd's F(4x4, 3x3). A tile of 6x6 pixels and a 3x3 kernel each become 36 points; the
// products of those, point by point, become 4x4 pixels of the convolution. Pixels are runs of channels.
#pragma once

#include <cstdint>

#include "graphopt/lowering/activation.h"

namespace graphopt::onednn {

inline constexpr int64_t kTileSide = 4;
inline constexpr int64_t kPatchSide = 6;
inline constexpr int64_t kPoints = kPatchSide * kPatchSide;

// The 36 values of a channel lie `stride` floats apart, and each is followed by those of the next channels, padded to
// whole vectors.
struct Points {
  float* data;
  int64_t stride;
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

// From nine arrays of `count` floats, one after the other, to 36. `count` is a multiple of the vector's lanes.
void TransformKernel(const float* taps, int64_t count, float* points);

// `zeros` stands in for the pixels outside the image.
void TransformPatch(const float* image, const Patch& patch, const float* zeros, const Points& points);

// image = activation(transform(points) + bias + addend), where the image is. `bias` and `addend` may be null, and
// `addend` is laid out like the image.
void TransformTile(const Points& points, const float* bias, const float* addend, const Activation& activation,
                   const Patch& tile, float* image);

}  // namespace graphopt::onednn
