// TopK, for the kernels of backends too.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// Operands: data, k. Of equal elements, the earlier comes first. NaN is the largest.
struct TopK {
  static constexpr OpInfo kInfo{"TopK", 2};
  int64_t axis = -1;
  bool largest = true;
  bool sorted = true;

  void Fields(FieldVisitor& f) { f("axis", axis), f("largest", largest), f("sorted", sorted); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  absl::Status Select(EvalContext& c, absl::FunctionRef<bool(int64_t, int64_t)> beats) const;
};

}  // namespace graphopt::ops
