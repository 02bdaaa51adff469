// Scales and shifts by constants, and how the weights of a layer take them in.
#pragma once

#include <optional>

#include "graphopt/ir/target.h"
#include "graphopt/passes/rule.h"

namespace graphopt {

// x * scale + shift. The arithmetic that it emits is on constants, which Edit folds, and in at least 32 bits.
struct Affine {
  Value* x = nullptr;
  // The axis of x that scale and shift are vectors along. Without one they are scalars.
  std::optional<int64_t> axis;
  // Null for 1.
  Value* scale = nullptr;
  // Null for 0.
  Value* shift = nullptr;

  // The type of the scale and the shift for `x`.
  static DType DTypeFor(const Value* x);

  bool IsAlong(int64_t wanted) const { return axis.value_or(wanted) == wanted; }
  Affine WithoutShift() const { return {x, axis, scale}; }
  // constant * scale + shift in the type of `constant`, with the vectors reshaped to `layout` for it.
  Value* Apply(Builder& b, Value* constant, const Sizes& layout = {-1}) const;
};

// The layout for a vector that has `count` axes after its own.
Sizes BeforeAxes(int64_t count);

// x times or over a constant.
Pattern Scaled(const Pattern& x);
// x plus or minus a constant, or a constant minus x.
Pattern Shifted(const Pattern& x);
// A BatchNormalization of x with constant statistics.
Pattern BatchNormalized(const Pattern& x);

// A tiny addend keeps a value from 0, which rounding could undo if it were added earlier, but not later.
enum class Addends : uint8_t { kModerate, kTinyToo };

// What `node`, which matched one of these patterns, does to `x`. A failure is a reason to refuse.
absl::StatusOr<Affine> ReadAffine(const Node& node, Value* x, Builder& b, Addends addends = Addends::kModerate);

// The result of `map`, from a copy of the layer that gives its x and of the nodes that only move elements in between.
// A failure is a reason to refuse.
absl::StatusOr<Value*> FoldIntoProducer(const Affine& map, const Target& target, Builder& b);

// What a Conv, ConvTranspose or Gemm adds to its product; zeros, one for each channel, if nothing.
Value* BiasOf(const Node& layer, Builder& b);

}  // namespace graphopt
