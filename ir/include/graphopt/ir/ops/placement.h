// Ops that put elements in places which they compute.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// Operands: matrices, [k]. Keeps what lies on diagonal k and above it, or below it.
struct Trilu {
  static constexpr OpInfo kInfo{"Trilu", 1};
  bool upper = true;

  void Fields(FieldVisitor& f) { f("upper", upper); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

}  // namespace graphopt::ops
