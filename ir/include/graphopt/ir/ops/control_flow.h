// Ops that run bodies.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// Operand: a condition. Body 0 runs if it holds, else body 1.
struct If {
  static constexpr OpInfo kInfo{"If", 1, kAnyOperands, "", {"then_branch", "else_branch"}};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: [most trips], [condition], carried values. The body takes the trip's number, the condition and the carried
// values; it gives the condition, the carried values, and scan outputs, which are stacked over the trips.
struct Loop {
  static constexpr OpInfo kInfo{"Loop", 0, kAnyOperands, "", {"body"}};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

}  // namespace graphopt::ops
