#include "ir/ops/resize_taps.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graphopt/ir/graph.h"
#include "ir/ops/axes.h"

namespace graphopt::ops {
namespace {

using Coordinates = Resize::Coordinates;

constexpr double kLargestSize = 0x1p53;

// The part of an axis that kTfCropAndResize reads, as fractions of it.
struct Region {
  double start = 0;
  double end = 1;
};

double SourceCoordinate(Coordinates mode, double place, double from, const ResizedAxis& axis, const Region& region) {
  const auto unscale = [&](double coordinate) { return coordinate * axis.original / axis.stretched; };
  // Before it is rounded to a size.
  const double length = from * axis.stretched / axis.original;
  switch (mode) {
    case Coordinates::kHalfPixel:
      return unscale(place + 0.5) - 0.5;
    case Coordinates::kHalfPixelSymmetric:
      return from / 2 * (1 - static_cast<double>(axis.size) / length) + unscale(place + 0.5) - 0.5;
    case Coordinates::kPytorchHalfPixel:
      return axis.size > 1 ? unscale(place + 0.5) - 0.5 : 0;
    case Coordinates::kAlignCorners:
      return axis.size > 1 ? place * (from - 1) / (length - 1) : 0;
    case Coordinates::kAsymmetric:
      return unscale(place);
    case Coordinates::kTfHalfPixelForNn:
      return unscale(place + 0.5);
    case Coordinates::kTfCropAndResize:
      return (region.start + (region.end - region.start) * (axis.size > 1 ? place / (length - 1) : 0.5)) * (from - 1);
  }
  return 0;
}

double Round(double coordinate, Resize::Rounding mode) {
  if (mode == Resize::Rounding::kFloor) return std::floor(coordinate);
  if (mode == Resize::Rounding::kCeil) return std::ceil(coordinate);
  return mode == Resize::Rounding::kRoundPreferCeil ? std::floor(coordinate + 0.5) : std::ceil(coordinate - 0.5);
}

// `squeeze` is below 1 where antialiasing widens the filter.
void AppendFilter(const Resize& op, double coordinate, int64_t from, double squeeze, ResizeTaps& taps) {
  const int64_t first = static_cast<int64_t>(std::floor(coordinate)) - taps.width / 2 + 1;
  double sum = 0;
  for (int64_t index = first; index < first + taps.width; ++index) {
    const double distance = std::abs(static_cast<double>(index) - coordinate) * squeeze;
    double weight =
        op.mode == Resize::Mode::kCubic ? CubicWeight(distance, op.cubic_coeff_a) : std::max(0.0, 1 - distance);
    if (op.exclude_outside && (index < 0 || index >= from)) weight = 0;
    taps.indices.push_back(std::clamp<int64_t>(index, 0, from - 1));
    taps.weights.push_back(weight);
    sum += weight;
  }
  if (sum == 0) return;
  for (double& weight : absl::MakeSpan(taps.weights).last(taps.width)) weight /= sum;
}

ResizeTaps Identity(int64_t size) { return {1, AllAxes(size), std::vector<double>(size, 1), {}, true}; }

ResizeTaps TapsOfAxis(const Resize& op, int64_t from, const ResizedAxis& axis, const Region& region) {
  if (axis.size == from && axis.stretched == axis.original && region.start == 0 && region.end == 1) {
    return Identity(from);
  }
  ResizeTaps taps;
  if (axis.size == 0) return taps;
  const double squeeze = op.antialias ? std::min(1.0, axis.stretched / axis.original) : 1;
  if (op.mode != Resize::Mode::kNearest) {
    taps.width = 2 * static_cast<int64_t>(std::ceil((op.mode == Resize::Mode::kCubic ? 2 : 1) / squeeze));
  }
  taps.indices.reserve(axis.size * taps.width);
  const auto last = static_cast<double>(from - 1);
  for (int64_t place = 0; place < axis.size; ++place) {
    double coordinate =
        SourceCoordinate(op.coordinate_transformation_mode, static_cast<double>(place), last + 1, axis, region);
    // Scales and regions are floats, so what lies within their precision of a tie or an edge is on it.
    const double rounded = from < (1 << 22) ? static_cast<float>(coordinate) : coordinate;
    const bool is_inside = rounded >= 0 && rounded <= last;
    if (op.coordinate_transformation_mode == Coordinates::kTfCropAndResize && !is_inside) {
      taps.outside.push_back(place);
      coordinate = 0;
    }
    if (op.mode == Resize::Mode::kNearest) {
      taps.indices.push_back(static_cast<int64_t>(std::fmin(std::fmax(Round(rounded, op.nearest_mode), 0), last)));
      taps.weights.push_back(1);
    } else {
      AppendFilter(op, coordinate, from, squeeze, taps);
    }
  }
  return taps;
}

}  // namespace

double CubicWeight(double distance, double a) {
  const double x = std::abs(distance);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
}

absl::StatusOr<std::vector<ResizedAxis>> ResizeAxes(const Resize& op, const Sizes& from, const Tensor* scales,
                                                    const Tensor* sizes) {
  std::vector<ResizedAxis> axes;
  for (int64_t i = 0; i < std::ssize(from); ++i) {
    const double wanted = (scales ? scales : sizes)->DoubleAt(i);
    // The product is rounded to a float, so that a scale of 0.7 turns 10 into 7.
    const double size = scales && wanted != 1 ? static_cast<float>(wanted * static_cast<double>(from[i])) : wanted;
    const bool is_valid = (scales ? wanted > 0 : wanted == 0 || (wanted > 0 && from[i] > 0)) && size < kLargestSize;
    if (!is_valid) return Invalid("an axis of size ", from[i], " cannot be resized ", scales ? "by " : "to ", wanted);
    axes.push_back({scales && wanted == 1 ? from[i] : static_cast<int64_t>(size), wanted,
                    scales ? 1 : static_cast<double>(std::max<int64_t>(from[i], 1))});
  }
  if (scales || axes.empty() || op.keep_aspect_ratio_policy == Resize::AspectRatio::kStretch) return axes;
  const auto [least, most] =
      std::ranges::minmax(axes, {}, [](const auto& one) { return one.stretched / one.original; });
  const ResizedAxis shared = op.keep_aspect_ratio_policy == Resize::AspectRatio::kNotLarger ? least : most;
  for (size_t i = 0; i < from.size(); ++i) {
    const double size = std::round(static_cast<double>(from[i]) * shared.stretched / shared.original);
    axes[i] = {static_cast<int64_t>(std::min(size, kLargestSize)), shared.stretched, shared.original};
  }
  return axes;
}

absl::StatusOr<std::vector<ResizeTaps>> ComputeResizeTaps(const Resize& op, const Sizes& x_sizes, const Tensor* region,
                                                          const Tensor* scales, const Tensor* sizes) {
  if (scales && scales->num_elements() == 0) scales = nullptr;
  if (op.coordinate_transformation_mode != Coordinates::kTfCropAndResize) region = nullptr;
  const Sizes axes = op.axes.empty() ? AllAxes(std::ssize(x_sizes)) : op.axes;
  ABSL_ASSIGN_OR_RETURN(const std::vector<ResizedAxis> resized, ResizeAxes(op, Permute(x_sizes, axes), scales, sizes));
  std::vector<ResizeTaps> taps;
  for (const int64_t size : x_sizes) taps.push_back(Identity(size));
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const Region part = region ? Region{region->DoubleAt(i), region->DoubleAt(i + std::ssize(axes))} : Region{};
    taps[axes[i]] = TapsOfAxis(op, x_sizes[axes[i]], resized[i], part);
  }
  return taps;
}

absl::StatusOr<std::vector<ResizeTaps>> ComputeResizeTaps(const Node& resize) {
  const Tensor* operands[3] = {};
  for (int i = 1; i < resize.num_operands(); ++i) {
    operands[i - 1] = resize.operand(i) ? resize.operand(i)->constant() : nullptr;
    if (resize.operand(i) && !operands[i - 1]) return Unsupported("its operand ", i, " is no constant");
  }
  return ComputeResizeTaps(*resize.As<Resize>(), resize.operand(0)->type().sizes(), operands[0], operands[1],
                           operands[2]);
}

}  // namespace graphopt::ops
