// Ops that read or write the elements that a tensor of indices names. A negative index counts from the end, and one
// that is out of range is an error.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// Operands: data, indices. The axes of the indices take the place of `axis`.
struct Gather {
  static constexpr OpInfo kInfo{"Gather", 2, kMovesFirstOperand};
  int64_t axis = 0;

  void Fields(FieldVisitor& f) { f("axis", axis); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: data, indices of the same rank. Each index replaces its own coordinate along `axis`.
struct GatherElements {
  static constexpr OpInfo kInfo{"GatherElements", 2, kMovesFirstOperand};
  int64_t axis = 0;

  void Fields(FieldVisitor& f) { f("axis", axis); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: data, indices. Each row of the indices holds coordinates for the data's axes after the batch axes.
struct GatherND {
  static constexpr OpInfo kInfo{"GatherND", 2, kMovesFirstOperand};
  int64_t batch_dims = 0;

  void Fields(FieldVisitor& f) { f("batch_dims", batch_dims); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// How an update meets the element that is there. With kNone it replaces it, and the last update wins.
enum class ScatterReduction : uint8_t { kNone, kAdd, kMul, kMax, kMin };

// Operands: data, indices, updates. Writes where GatherElements reads.
struct ScatterElements {
  static constexpr OpInfo kInfo{"ScatterElements", 3};
  int64_t axis = 0;
  ScatterReduction reduction = ScatterReduction::kNone;

  void Fields(FieldVisitor& f) {
    f("axis", axis), f.Enum("reduction", reduction, {"none", "add", "mul", "max", "min"});
  }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: data, indices, updates. Writes where GatherND reads.
struct ScatterND {
  static constexpr OpInfo kInfo{"ScatterND", 3};
  ScatterReduction reduction = ScatterReduction::kNone;

  void Fields(FieldVisitor& f) { f.Enum("reduction", reduction, {"none", "add", "mul", "max", "min"}); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

}  // namespace graphopt::ops
