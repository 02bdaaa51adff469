// CumSum and CumProd, for the kernels of backends too.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// Operands: data, axis. With `exclusive`, an element does not count toward its own result.
template <bool kIsProduct>
struct Cumulative {
  static constexpr OpInfo kInfo{kIsProduct ? "CumProd" : "CumSum", 2};
  bool exclusive = false;
  bool reverse = false;

  void Fields(FieldVisitor& f) { f("exclusive", exclusive), f("reverse", reverse); }

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

using CumSum = Cumulative<false>;
using CumProd = Cumulative<true>;

}  // namespace graphopt::ops
