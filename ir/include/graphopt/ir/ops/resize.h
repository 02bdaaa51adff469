// Resampling on a regular grid.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// Operands: x, [region of interest], [scales], [sizes], with exactly one of the last two. They have an entry for each
// of `axes`; the region has all starts, then all ends, and is read only by kTfCropAndResize.
struct Resize {
  static constexpr OpInfo kInfo{"Resize", 1};
  enum class Mode : uint8_t { kNearest, kLinear, kCubic };
  // How a place in the result maps to one in x.
  enum class Coordinates : uint8_t {
    kHalfPixel,
    kHalfPixelSymmetric,
    kPytorchHalfPixel,
    kAlignCorners,
    kAsymmetric,
    kTfHalfPixelForNn,
    kTfCropAndResize,
  };
  enum class Rounding : uint8_t { kRoundPreferFloor, kRoundPreferCeil, kFloor, kCeil };
  // Whether `sizes` are exact, or bounds for one scale that all of `axes` share.
  enum class AspectRatio : uint8_t { kStretch, kNotLarger, kNotSmaller };

  Mode mode = Mode::kNearest;
  Coordinates coordinate_transformation_mode = Coordinates::kHalfPixel;
  Rounding nearest_mode = Rounding::kRoundPreferFloor;
  AspectRatio keep_aspect_ratio_policy = AspectRatio::kStretch;
  // Empty for all.
  Sizes axes;
  // Whether the filter widens when an axis shrinks.
  bool antialias = false;
  // Whether taps beyond the edge are dropped, rather than reading the edge.
  bool exclude_outside = false;
  float cubic_coeff_a = -0.75F;
  // The result where kTfCropAndResize reads outside x.
  float extrapolation_value = 0;

  void Fields(FieldVisitor& f);
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

}  // namespace graphopt::ops
