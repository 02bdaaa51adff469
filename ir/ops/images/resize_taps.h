// Resize as a filter along each axis in turn, with the filters written out as tables.
#pragma once

#include <vector>

#include "graphopt/ir/ops/resize.h"

namespace graphopt::ops {

// Along one axis, result[i] is the sum over t < width of weights[i * width + t] * x[indices[i * width + t]].
struct ResizeTaps {
  int64_t width = 1;
  // All within the axis.
  Sizes indices;
  std::vector<double> weights;
  // The places of the result that hold the extrapolation value, whatever the other axes give.
  Sizes outside;
  // Whether the axis stays as it is.
  bool is_identity = false;
  // Whether ONNX's text reads other elements than these, which are ONNX Runtime's.
  bool is_disputed = false;

  int64_t size() const { return std::ssize(indices) / width; }
};

// One table for each axis of x. The operands are ones that the op's Infer has accepted, null if absent.
absl::StatusOr<std::vector<ResizeTaps>> ComputeResizeTaps(const Resize& op, const Sizes& x_sizes, const Tensor* region,
                                                          const Tensor* scales, const Tensor* sizes);

// The same for a node whose operand 0 is static. Fails unless its other operands are constants.
absl::StatusOr<std::vector<ResizeTaps>> ComputeResizeTaps(const Node& resize);

// How one axis is resized. The scale is the fraction `stretched` / `original`, which keeps ties in coordinates exact.
struct ResizedAxis {
  int64_t size = 0;
  double stretched = 1;
  double original = 1;
  // Whether ONNX's text gives another size.
  bool is_disputed = false;

  float scale() const { return static_cast<float>(stretched / original); }
};

// For axes of sizes `from`, given either `scales` or `sizes` with as many entries.
absl::StatusOr<std::vector<ResizedAxis>> ResizeAxes(const Resize& op, const Sizes& from, const Tensor* scales,
                                                    const Tensor* sizes);

// ONNX Runtime rounds the product to a float before it rounds it down, so that a scale of 0.7 turns 10 into 7.
bool IsScaledSizeDisputed(int64_t from, double scale);

// Keys' cubic convolution kernel with the parameter `a`.
double CubicWeight(double distance, double a);

}  // namespace graphopt::ops
