// Ops that read a tensor's shape, or give the same elements another one.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

struct Shape {
  static constexpr OpInfo kInfo{"Shape", 1, kAnyOperands};
  // A slice of the dims, with Python's rules.
  int64_t start = 0;
  std::optional<int64_t> end;

  void Fields(FieldVisitor& f) { f("start", start), f("end", end); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

struct Size {
  static constexpr OpInfo kInfo{"Size", 1, kAnyOperands};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: data, shape. An entry of -1 is whatever is left; one of 0 copies the data's dim, unless `allowzero`.
struct Reshape {
  static constexpr OpInfo kInfo{"Reshape", 2, kReshapes};
  bool allowzero = false;

  void Fields(FieldVisitor& f) { f("allowzero", allowzero); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// A matrix whose rows are the axes before `axis`.
struct Flatten {
  static constexpr OpInfo kInfo{"Flatten", 1, kReshapes};
  int64_t axis = 1;

  void Fields(FieldVisitor& f) { f("axis", axis); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: data, [axes]. Without axes, it removes every axis that has size 1 at run time.
struct Squeeze {
  static constexpr OpInfo kInfo{"Squeeze", 1, kReshapes};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: data, axes of the result.
struct Unsqueeze {
  static constexpr OpInfo kInfo{"Unsqueeze", 2, kReshapes};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

struct Transpose {
  static constexpr OpInfo kInfo{"Transpose", 1, kMovesFirstOperand};
  // Result axis i is operand axis perm[i]. Empty, which means reversed, only while the rank is unknown.
  Sizes perm;

  void Fields(FieldVisitor& f) { f("perm", perm); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: data, shape. The two broadcast against each other.
struct Expand {
  static constexpr OpInfo kInfo{"Expand", 2, kMovesFirstOperand};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operand: shape.
struct ConstantOfShape {
  static constexpr OpInfo kInfo{"ConstantOfShape", 1};
  // One element; a float 0 by default.
  Tensor value;

  void Fields(FieldVisitor& f) { f("value", value); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

}  // namespace graphopt::ops
