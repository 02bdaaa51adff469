// Conversion between element types.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// How a float8e8m0, which is a bare exponent, is rounded.
enum class ExponentRounding : uint8_t { kUp, kDown, kNearest };

struct Cast {
  static constexpr OpInfo kInfo{"Cast", 1, kElementwise | kAnyOperands};
  DType to = DType::kUndefined;
  // Whether an 8-bit float takes its largest value for one that is too large.
  bool saturate = true;
  ExponentRounding round_mode = ExponentRounding::kUp;

  void Fields(FieldVisitor& f) {
    f("to", to), f("saturate", saturate), f.Enum("round_mode", round_mode, {"up", "down", "nearest"});
  }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// A Cast to the element type of operand 1.
struct CastLike {
  static constexpr OpInfo kInfo{"CastLike", 2, kAnyOperands};
  bool saturate = true;
  ExponentRounding round_mode = ExponentRounding::kUp;

  Cast To(DType dtype) const { return {dtype, saturate, round_mode}; }
  void Fields(FieldVisitor& f) { f("saturate", saturate), f.Enum("round_mode", round_mode, {"up", "down", "nearest"}); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

}  // namespace graphopt::ops
