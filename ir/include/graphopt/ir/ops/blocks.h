// Ops that trade the channels of an NCHW tensor for square blocks of its pixels.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

struct DepthToSpace {
  static constexpr OpInfo kInfo{"DepthToSpace", 1, kMovesFirstOperand};
  // Whether the operand's channels count (row, column, channel) or, as in a pixel shuffle, (channel, row, column).
  enum class Mode : uint8_t { kDCR, kCRD };
  int64_t blocksize = 1;
  Mode mode = Mode::kDCR;

  void Fields(FieldVisitor& f) { f("blocksize", blocksize), f.Enum("mode", mode, {"DCR", "CRD"}); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// The inverse of DepthToSpace in the same mode.
struct SpaceToDepth {
  static constexpr OpInfo kInfo{"SpaceToDepth", 1, kMovesFirstOperand};
  int64_t blocksize = 1;
  DepthToSpace::Mode mode = DepthToSpace::Mode::kDCR;

  void Fields(FieldVisitor& f) { f("blocksize", blocksize), f.Enum("mode", mode, {"DCR", "CRD"}); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

}  // namespace graphopt::ops
