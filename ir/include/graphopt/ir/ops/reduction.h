// Ops that sum up axes.
#pragma once

#include <optional>

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// Operands: data, [axes]. No axes means all of them, or none with `noop_with_empty_axes`; then each element is reduced
// on its own, so that ReduceL1 still gives its magnitude. NaN wins in ReduceMax and ReduceMin.
#define GRAPHOPT_REDUCTION_OP(Name)                                                                            \
  struct Name {                                                                                                \
    static constexpr OpInfo kInfo{#Name, 1};                                                                   \
    bool keepdims = true;                                                                                      \
    bool noop_with_empty_axes = false;                                                                         \
    void Fields(FieldVisitor& f) { f("keepdims", keepdims), f("noop_with_empty_axes", noop_with_empty_axes); } \
    absl::Status Infer(InferContext& c) const;                                                                 \
    absl::Status Evaluate(EvalContext& c) const;                                                               \
  }
GRAPHOPT_REDUCTION_OP(ReduceL1);
GRAPHOPT_REDUCTION_OP(ReduceL2);
GRAPHOPT_REDUCTION_OP(ReduceLogSum);
GRAPHOPT_REDUCTION_OP(ReduceLogSumExp);
GRAPHOPT_REDUCTION_OP(ReduceMax);
GRAPHOPT_REDUCTION_OP(ReduceMean);
GRAPHOPT_REDUCTION_OP(ReduceMin);
GRAPHOPT_REDUCTION_OP(ReduceProd);
GRAPHOPT_REDUCTION_OP(ReduceSum);
GRAPHOPT_REDUCTION_OP(ReduceSumSquare);
#undef GRAPHOPT_REDUCTION_OP

// A NaN counts as the extreme.
struct ArgMax {
  static constexpr OpInfo kInfo{"ArgMax", 1};
  int64_t axis = 0;
  bool keepdims = true;
  bool select_last_index = false;

  void Fields(FieldVisitor& f) { f("axis", axis), f("keepdims", keepdims), f("select_last_index", select_last_index); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

struct ArgMin {
  static constexpr OpInfo kInfo{"ArgMin", 1};
  int64_t axis = 0;
  bool keepdims = true;
  bool select_last_index = false;

  void Fields(FieldVisitor& f) { f("axis", axis), f("keepdims", keepdims), f("select_last_index", select_last_index); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

}  // namespace graphopt::ops
