// Convolutions, and the geometry of a sliding window that they share with pooling. Images are [batch, channels,
// spatial axes...].
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// The SAME modes pad so that the result has ceil(size / stride) places, and put an odd one at the upper or lower end.
enum class AutoPad : uint8_t { kNotSet, kSameUpper, kSameLower, kValid };

// Each list has an entry for each spatial axis. Once the operands' ranks are known, none is empty and kValid has become
// zero pads, except that a SAME mode has no `pads` and weights of symbolic size give no `kernel_shape`.
struct Windowing {
  AutoPad auto_pad = AutoPad::kNotSet;
  Sizes kernel_shape;
  Sizes strides;
  Sizes dilations;
  // The amounts before each axis, then those after each.
  Sizes pads;

  void Fields(FieldVisitor& f) {
    f.Enum("auto_pad", auto_pad, {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
    f("kernel_shape", kernel_shape), f("strides", strides), f("dilations", dilations), f("pads", pads);
  }
  void FillDefaults(int spatial_rank);

  int rank() const { return static_cast<int>(strides.size()); }
  bool pads_to_same() const { return auto_pad == AutoPad::kSameUpper || auto_pad == AutoPad::kSameLower; }
  // The distance from the first tap to the last, both included.
  int64_t extent(int axis) const { return (kernel_shape[axis] - 1) * dilations[axis] + 1; }
  // What `pads` would be if `auto_pad` were spelled out for an image of these spatial sizes.
  Sizes ResolvePads(const Sizes& spatial_sizes) const;

  friend bool operator==(const Windowing&, const Windowing&) = default;
};

// Operands: image, weights [result channels, image channels / group, kernel...], [bias].
struct Conv {
  static constexpr OpInfo kInfo{"Conv", 2};
  Windowing window;
  int64_t group = 1;

  void Fields(FieldVisitor& f) { window.Fields(f), f("group", group); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  void Cost(CostContext& c) const;
};

// Operands: image, weights [image channels, result channels / group, kernel...], [bias].
struct ConvTranspose {
  static constexpr OpInfo kInfo{"ConvTranspose", 2};
  Windowing window;
  int64_t group = 1;
  // Places added after each spatial axis.
  Sizes output_padding;
  // The result's spatial sizes. If given, they decide the pads.
  Sizes output_shape;

  // What is cut from the two ends of each axis of the full result, whose size is (size - 1) * stride + extent. It
  // accounts for `auto_pad`, `output_padding` and `output_shape`, so a pad after an axis may be negative.
  Sizes ResolvePads(const Sizes& spatial_sizes) const;

  void Fields(FieldVisitor& f) {
    window.Fields(f), f("group", group), f("output_padding", output_padding), f("output_shape", output_shape);
  }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  void Cost(CostContext& c) const;
};

}  // namespace graphopt::ops
