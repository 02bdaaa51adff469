// Sums of products in Einstein's notation.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// An equation such as "bij,bjk->bik" labels the axes of each operand and of the result, and "..." stands for axes that
// broadcast. Without "->" the result has those, then in alphabetical order the labels that occur once.
struct Einsum {
  static constexpr OpInfo kInfo{"Einsum", 1};
  std::string equation;

  void Fields(FieldVisitor& f) { f("equation", equation); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  // Into MatMuls, if the shapes are static and no operand repeats a label.
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
  void Cost(CostContext& c) const;
};

}  // namespace graphopt::ops
