// Matrix products.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// The last two axes are the matrices and the others broadcast. A vector is a row on the left and a column on the right,
// and that axis is not in the result. Integers wrap around.
struct MatMul {
  static constexpr OpInfo kInfo{"MatMul", 2};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  void Cost(CostContext& c) const;
};

// alpha * A * B + beta * C. Operands: A, B, [C], which broadcasts to the product and is not read if beta is 0.
struct Gemm {
  static constexpr OpInfo kInfo{"Gemm", 2};
  float alpha = 1;
  float beta = 1;
  bool trans_a = false;
  bool trans_b = false;

  void Fields(FieldVisitor& f) { f("alpha", alpha), f("beta", beta), f("transA", trans_a), f("transB", trans_b); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
  void Cost(CostContext& c) const;
};

}  // namespace graphopt::ops
