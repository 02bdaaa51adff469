// RoiAlign, and where it samples, for the kernels of backends too.
#pragma once

#include <array>
#include <vector>

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// One axis of a bilinear sample: two elements and their weights, which are 0 well outside the image.
struct LinearSample {
  std::array<int64_t, 2> index = {};
  std::array<double, 2> weight = {};

  static LinearSample At(double coordinate, int64_t size);
};

// Operands: image, boxes [x1, y1, x2, y2], the batch entry of each box.
struct RoiAlign {
  static constexpr OpInfo kInfo{"RoiAlign", 3};
  enum class Mode : uint8_t { kAverage, kMax };
  enum class Coordinates : uint8_t { kHalfPixel, kOutputHalfPixel };
  Mode mode = Mode::kAverage;
  Coordinates coordinates = Coordinates::kHalfPixel;
  int64_t output_height = 1;
  int64_t output_width = 1;
  // Samples along each axis of a bin; 0 for about one per element.
  int64_t sampling_ratio = 0;
  float spatial_scale = 1;

  using Bin = std::vector<LinearSample>;

  void Fields(FieldVisitor& f) {
    f.Enum("mode", mode, {"avg", "max"});
    f.Enum("coordinate_transformation_mode", coordinates, {"half_pixel", "output_half_pixel"});
    f("output_height", output_height), f("output_width", output_width);
    f("sampling_ratio", sampling_ratio), f("spatial_scale", spatial_scale);
  }

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;

  // The number of samples is rounded up from the bin's length, so that is computed in float like the box itself.
  absl::StatusOr<std::vector<Bin>> Bins(double from, double to, int64_t count, int64_t size) const;

  // ONNX takes the maximum over the weighted corners of the samples, not over the samples.
  double PoolBin(const Bin& rows, const Bin& columns, absl::FunctionRef<double(int64_t, int64_t)> pixel) const;
  void Cost(CostContext& c) const;
};

}  // namespace graphopt::ops
