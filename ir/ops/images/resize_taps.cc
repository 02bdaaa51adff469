#include "ir/ops/images/resize_taps.h"

#include <algorithm>
#include <cmath>

#include "graphopt/ir/graph.h"
#include "ir/ops/common/axes.h"

namespace graphopt::ops {
namespace {

using Coordinates = Resize::Coordinates;

constexpr double kLargestSize = 0x1p53;
// On a longer axis, floats cannot tell the places and their halves apart.
constexpr int64_t kLongestInFloats = int64_t{1} << 22U;
constexpr double kTieTolerance = 1e-6;

// The part of an axis that kTfCropAndResize reads, as fractions of it.
struct Region {
  double start = 0;
  double end = 1;
};

// As ONNX's text has it.
double SourceCoordinate(Coordinates mode, double place, double from, const ResizedAxis& axis, const Region& region) {
  const auto unscale = [&](double coordinate) { return coordinate * axis.original / axis.stretched; };
  const auto to = static_cast<double>(axis.size);
  switch (mode) {
    case Coordinates::kHalfPixel:
      return unscale(place + 0.5) - 0.5;
    case Coordinates::kHalfPixelSymmetric:
      return (from - unscale(to)) / 2 + unscale(place + 0.5) - 0.5;
    case Coordinates::kPytorchHalfPixel:
      return to > 1 ? unscale(place + 0.5) - 0.5 : 0;
    case Coordinates::kAlignCorners:
      return to > 1 ? place * (from - 1) / (to - 1) : 0;
    case Coordinates::kAsymmetric:
      return unscale(place);
    case Coordinates::kTfHalfPixelForNn:
      return unscale(place + 0.5);
    case Coordinates::kTfCropAndResize:
      return (region.start + (region.end - region.start) * (to > 1 ? place / (to - 1) : 0.5)) * (from - 1);
  }
  return 0;
}

// The same with the roundings of ONNX Runtime, which decide on which side of a tie or an edge a place falls.
float RoundedCoordinate(Coordinates mode, float place, float from, const ResizedAxis& axis, const Region& region) {
  const float scale = axis.scale(), to = static_cast<float>(axis.size);
  const auto start = static_cast<float>(region.start), end = static_cast<float>(region.end);
  switch (mode) {
    case Coordinates::kHalfPixel:
      return (place + 0.5F) / scale - 0.5F;
    case Coordinates::kHalfPixelSymmetric:
      return static_cast<float>(from / 2 * (1 - to / (scale * from)) + (place + 0.5) / scale - 0.5);
    case Coordinates::kPytorchHalfPixel:
      return to > 1 ? (place + 0.5F) / scale - 0.5F : 0;
    case Coordinates::kAlignCorners:
      return to > 1 ? place * (from - 1) / (to - 1) : 0;
    case Coordinates::kAsymmetric:
      return place / scale;
    case Coordinates::kTfHalfPixelForNn:
      return (place + 0.5F) / scale;
    case Coordinates::kTfCropAndResize:
      return to > 1 ? start * (from - 1) + place * (end - start) * (from - 1) / (to - 1)
                    : (start + end) / 2 * (from - 1);
  }
  return 0;
}

// What lies within `tolerance` of a half is a tie.
int64_t Nearest(double coordinate, Resize::Rounding mode, double tolerance, double last) {
  double index = mode == Resize::Rounding::kFloor ? std::floor(coordinate) : std::ceil(coordinate);
  if (mode == Resize::Rounding::kRoundPreferCeil) index = std::floor(coordinate + 0.5 + tolerance);
  if (mode == Resize::Rounding::kRoundPreferFloor) index = std::ceil(coordinate - 0.5 - tolerance);
  return static_cast<int64_t>(std::fmin(std::fmax(index, 0), last));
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

// ONNX Runtime leaves an axis alone if its scale is 1 or if no axis changes its size, whatever else the node asks for.
ResizeTaps TapsOfAxis(const Resize& op, int64_t from, const ResizedAxis& axis, const Region& region, bool keeps_sizes) {
  if (axis.size == from && (keeps_sizes || axis.scale() == 1)) {
    ResizeTaps taps = Identity(from);
    taps.is_disputed = axis.stretched != axis.original || region.start != 0 || region.end != 1 ||
                       op.coordinate_transformation_mode == Coordinates::kTfHalfPixelForNn;
    return taps;
  }
  ResizeTaps taps;
  if (axis.size == 0) return taps;
  const double squeeze = op.antialias ? std::min(1.0, axis.stretched / axis.original) : 1;
  if (op.mode != Resize::Mode::kNearest) {
    taps.width = 2 * static_cast<int64_t>(std::ceil((op.mode == Resize::Mode::kCubic ? 2 : 1) / squeeze));
  }
  taps.indices.reserve(axis.size * taps.width);
  const auto last = static_cast<double>(from - 1);
  const Coordinates mode = op.coordinate_transformation_mode;
  const auto is_outside = [&](double at) { return mode == Coordinates::kTfCropAndResize && !(at >= 0 && at <= last); };
  for (int64_t place = 0; place < axis.size; ++place) {
    const double exact = SourceCoordinate(mode, static_cast<double>(place), last + 1, axis, region);
    const double rounded =
        std::max(from, axis.size) < kLongestInFloats
            ? RoundedCoordinate(mode, static_cast<float>(place), static_cast<float>(from), axis, region)
            : exact;
    if (is_outside(rounded)) taps.outside.push_back(place);
    taps.is_disputed |= is_outside(rounded) != is_outside(exact);
    if (op.mode == Resize::Mode::kNearest) {
      taps.indices.push_back(Nearest(rounded, op.nearest_mode, kTieTolerance, last));
      taps.is_disputed |= taps.indices.back() != Nearest(exact, op.nearest_mode, 0, last);
      taps.weights.push_back(1);
    } else {
      AppendFilter(op, is_outside(rounded) ? 0 : exact, from, squeeze, taps);
    }
  }
  if (axis.size != from || !op.antialias || op.mode == Resize::Mode::kNearest) return taps;
  // With antialiasing it filters no axis that keeps its size, but still extrapolates along it.
  ResizeTaps unfiltered = Identity(from);
  unfiltered.outside = std::move(taps.outside);
  unfiltered.is_disputed = true;
  return unfiltered;
}

}  // namespace

double CubicWeight(double distance, double a) {
  const double x = std::abs(distance);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
}

bool IsScaledSizeDisputed(int64_t from, double scale) {
  const double product = scale * static_cast<double>(from);
  return scale != 1 && std::floor(product) != std::floor(static_cast<float>(product));
}

absl::StatusOr<std::vector<ResizedAxis>> ResizeAxes(const Resize& op, const Sizes& from, const Tensor* scales,
                                                    const Tensor* sizes) {
  std::vector<ResizedAxis> axes;
  for (int64_t i = 0; i < std::ssize(from); ++i) {
    const double wanted = (scales ? scales : sizes)->DoubleAt(i);
    const double size = scales && wanted != 1 ? static_cast<float>(wanted * static_cast<double>(from[i])) : wanted;
    const bool is_valid = (scales ? wanted > 0 : wanted == 0 || (wanted > 0 && from[i] > 0)) && size < kLargestSize;
    if (!is_valid) return Invalid("an axis of size ", from[i], " cannot be resized ", scales ? "by " : "to ", wanted);
    axes.push_back({scales && wanted == 1 ? from[i] : static_cast<int64_t>(size), wanted,
                    scales ? 1 : static_cast<double>(std::max<int64_t>(from[i], 1)),
                    scales && IsScaledSizeDisputed(from[i], wanted)});
  }
  if (scales || axes.empty() || op.keep_aspect_ratio_policy == Resize::AspectRatio::kStretch) return axes;
  const auto [least, most] =
      std::ranges::minmax(axes, {}, [](const auto& one) { return one.stretched / one.original; });
  const ResizedAxis shared = op.keep_aspect_ratio_policy == Resize::AspectRatio::kNotLarger ? least : most;
  for (size_t i = 0; i < from.size(); ++i) {
    const double exact = std::round(static_cast<double>(from[i]) * shared.stretched / shared.original);
    const double size = from[i] < kLongestInFloats ? std::round(static_cast<float>(from[i]) * shared.scale()) : exact;
    axes[i] = {static_cast<int64_t>(std::min(size, kLargestSize)), shared.stretched, shared.original, size != exact};
  }
  return axes;
}

absl::StatusOr<std::vector<ResizeTaps>> ComputeResizeTaps(const Resize& op, const Sizes& x_sizes, const Tensor* region,
                                                          const Tensor* scales, const Tensor* sizes) {
  if (scales && scales->num_elements() == 0) scales = nullptr;
  if (op.coordinate_transformation_mode != Coordinates::kTfCropAndResize) region = nullptr;
  const Sizes axes = op.axes.empty() ? AllAxes(std::ssize(x_sizes)) : op.axes;
  ABSL_ASSIGN_OR_RETURN(const std::vector<ResizedAxis> resized, ResizeAxes(op, Permute(x_sizes, axes), scales, sizes));
  const bool keeps_sizes = std::ranges::equal(resized, Permute(x_sizes, axes), {}, &ResizedAxis::size);
  std::vector<ResizeTaps> taps;
  for (const int64_t size : x_sizes) taps.push_back(Identity(size));
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const Region part = region ? Region{region->DoubleAt(i), region->DoubleAt(i + std::ssize(axes))} : Region{};
    taps[axes[i]] = TapsOfAxis(op, x_sizes[axes[i]], resized[i], part, keeps_sizes);
  }
  return taps;
}

absl::StatusOr<std::vector<ResizeTaps>> ComputeResizeTaps(const Node& resize) {
  const Tensor* operands[3] = {};
  const std::optional<Sizes> known = KnownInts(resize.operand(3));
  const Tensor sizes = Tensor::Ints(known.value_or(Sizes{}));
  for (int i = 1; i < resize.num_operands(); ++i) {
    operands[i - 1] = resize.operand(i) ? resize.operand(i)->constant() : nullptr;
    if (i == 3 && known) operands[i - 1] = &sizes;
    if (resize.operand(i) && !operands[i - 1]) return Unsupported("its operand ", i, " is no constant");
  }
  return ComputeResizeTaps(*resize.As<Resize>(), resize.operand(0)->type().sizes(), operands[0], operands[1],
                           operands[2]);
}

}  // namespace graphopt::ops
