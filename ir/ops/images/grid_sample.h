// GridSample, and where it samples, for the kernels of backends too.
#pragma once

#include <vector>

#include "graphopt/ir/operator.h"
#include "ir/ops/common/reals.h"

namespace graphopt::ops {

enum class Interpolation : uint8_t { kLinear, kNearest, kCubic };
enum class Outside : uint8_t { kZeros, kBorder, kReflection };

// Interpolates the channels of an image at one point.
class Sampler {
 public:
  struct Tap {
    int64_t offset;
    double weight;
  };

  Sampler(Sizes spatial, Interpolation interpolation, Outside outside, bool align_corners)
      : spatial_(std::move(spatial)), interpolation_(interpolation), outside_(outside), align_corners_(align_corners) {}

  // A coordinate counts elements along a spatial axis.
  void MoveTo(const std::vector<double>& point);

  double Read(const Reals& image, int64_t channel_offset) const;
  // The elements of one channel that the point is made of.
  const std::vector<Tap>& taps() const { return taps_; }

 private:
  void AddAxis(double coordinate, int64_t size);

  // Negative for a zero.
  int64_t SourceOf(int64_t index, int64_t size) const;

  Sizes spatial_;
  Interpolation interpolation_;
  Outside outside_;
  bool align_corners_;
  std::vector<Tap> taps_;
  std::vector<Tap> previous_;
};

// Operands: image, grid [batch, places..., spatial rank] of points from -1 to 1 whose first coordinate is the last
// axis.
struct GridSample {
  static constexpr OpInfo kInfo{"GridSample", 2};
  Interpolation mode = Interpolation::kLinear;
  Outside padding_mode = Outside::kZeros;
  bool align_corners = false;

  void Fields(FieldVisitor& f) {
    f.Enum("mode", mode, {"linear", "nearest", "cubic"});
    f.Enum("padding_mode", padding_mode, {"zeros", "border", "reflection"});
    f("align_corners", align_corners);
  }

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  void Cost(CostContext& c) const;
  // The coordinate along an axis of this size, for one from the grid.
  double Coordinate(double from_grid, int64_t size) const;
};

}  // namespace graphopt::ops
