// Exp and Log in the forms that keep the digits of small numbers.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// exp(x) - 1.
struct Expm1 {
  static constexpr OpInfo kInfo{"Expm1", 1, kElementwise};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// log(1 + x).
struct Log1p {
  static constexpr OpInfo kInfo{"Log1p", 1, kElementwise};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

}  // namespace graphopt::ops
