// Ops on sequences of tensors. A negative position counts from the end, and one that is out of range is an error.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

struct SequenceEmpty {
  static constexpr OpInfo kInfo{"SequenceEmpty"};
  // Float if undefined.
  DType dtype = DType::kUndefined;

  void Fields(FieldVisitor& f) { f("dtype", dtype); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: the tensors.
struct SequenceConstruct {
  static constexpr OpInfo kInfo{"SequenceConstruct", 1, kAnyOperands};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: sequence, position.
struct SequenceAt {
  static constexpr OpInfo kInfo{"SequenceAt", 2, kAnyOperands};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: sequence, tensor, [position]. Without a position it appends.
struct SequenceInsert {
  static constexpr OpInfo kInfo{"SequenceInsert", 2, kAnyOperands};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: sequence, [position]. Without a position it erases the last tensor.
struct SequenceErase {
  static constexpr OpInfo kInfo{"SequenceErase", 1, kAnyOperands};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

struct SequenceLength {
  static constexpr OpInfo kInfo{"SequenceLength", 1, kAnyOperands};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: data, [split]. The split is a list of sizes, or a scalar: the size of every part but a smaller last one.
// Without it the parts have size 1, and only then does `keepdims` count.
struct SplitToSequence {
  static constexpr OpInfo kInfo{"SplitToSequence", 1};
  int64_t axis = 0;
  bool keepdims = true;

  void Fields(FieldVisitor& f) { f("axis", axis), f("keepdims", keepdims); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  void Cost(CostContext& c) const;
};

// With `new_axis` it stacks the tensors.
struct ConcatFromSequence {
  static constexpr OpInfo kInfo{"ConcatFromSequence", 1, kAnyOperands};
  // Of the result; it may be negative.
  int64_t axis = 0;
  bool new_axis = false;

  void Fields(FieldVisitor& f) { f("axis", axis), f("new_axis", new_axis); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

}  // namespace graphopt::ops
