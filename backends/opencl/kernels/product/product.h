// The one product that matrix products, convolutions and their gradients all are:
//
//   result[row, column] = activation(sum of left[row, step] * right[step, column] + bias[column] + residual)
//
// A row is a place in an image, and a step is a channel at a tap of the window there. A matrix has no spatial axes, so
// its rows are the images and its depth the channels. Everything is read and written through strides.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "backends/opencl/codegen/kernel_builder.h"
#include "lowering/fusion/fused_ops.h"

namespace graphopt::opencl {

// The distances between neighbours along one axis, in each tensor that has it.
struct AxisStrides {
  int64_t left = 0;
  int64_t right = 0;
  int64_t result = 0;
};

struct ProductAxis {
  int64_t size = 1;
  AxisStrides strides;
};

// Tap t at place p reads the left factor at origin + p * stride + t * dilation, or 0 if that is not within `size`.
struct SpatialAxis {
  int64_t places = 1;
  int64_t taps = 1;
  int64_t size = 1;
  int64_t origin = 0;
  int64_t stride = 1;
  int64_t dilation = 1;
  AxisStrides strides;
};

inline constexpr int kMaxSpatialAxes = 3;

// The right factor is operand kWeights. The node's operands kBias and kResidual are added if it has them.
struct ProductShape {
  // Where one of several products of this shape starts in each tensor.
  struct Batch {
    int64_t left = 0;
    int64_t right = 0;
    int64_t result = 0;
    int64_t bias = 0;
  };

  ProductAxis images;
  // Outermost first. If a window can leave the image, the left factor's channels are adjacent, or it is depthwise.
  std::vector<SpatialAxis> spatial;
  ProductAxis channels;
  ProductAxis columns;
  std::vector<Batch> batches = {{}};
  // Makes it depthwise: column c has a left factor of its own, c / columns_per_left elements on. It has one batch.
  std::optional<int64_t> columns_per_left;
  Activation activation;
  // Whether a tap outside the left factor is no term at all, which differs from 0 times a weight that is not finite.
  bool skips_outside = false;
};

void LaunchProduct(const Node& node, ProductShape shape, KernelBuilder& builder, const Argument& left = Operand{kInput},
                   Result result = {});

}  // namespace graphopt::opencl
