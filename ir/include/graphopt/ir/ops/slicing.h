// Ops that cut tensors up, join them and extend them.
#pragma once

#include <optional>
#include <vector>

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// Operands: data, starts, ends, [axes], [steps].
struct Slice {
  static constexpr OpInfo kInfo{"Slice", 3, kMovesFirstOperand};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

struct Concat {
  static constexpr OpInfo kInfo{"Concat", 1, kMovesAllOperands};
  int64_t axis = 0;

  void Fields(FieldVisitor& f) { f("axis", axis); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: data, [sizes]. Without sizes the node's results are equal parts, but for a smaller last one.
struct Split {
  static constexpr OpInfo kInfo{"Split", 1, kMovesFirstOperand};
  int64_t axis = 0;

  void Fields(FieldVisitor& f) { f("axis", axis); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: data, pads (all begins, then all ends), [fill value], [axes]. Negative pads crop, before any mode looks at
// the data.
struct Pad {
  static constexpr OpInfo kInfo{"Pad", 2};
  enum class Mode : uint8_t { kConstant, kReflect, kEdge, kWrap };
  Mode mode = Mode::kConstant;

  void Fields(FieldVisitor& f) { f.Enum("mode", mode, {"constant", "reflect", "edge", "wrap"}); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: data, repeats.
struct Tile {
  static constexpr OpInfo kInfo{"Tile", 2, kMovesFirstOperand};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: start, limit, delta.
struct Range {
  static constexpr OpInfo kInfo{"Range", 3};
  // The least precision that 16-bit floats are computed in.
  DType stash_type = DType::kUndefined;

  void Fields(FieldVisitor& f) { f("stash_type", stash_type); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

}  // namespace graphopt::ops
