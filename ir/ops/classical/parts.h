// The parts of ai.onnx.ml's ops, besides trees, that no op of the default domain can stand for.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// Operands: x, and a vector of keys of its type. The result has, in int64, the position of the last key that equals
// each element, or the number of keys if none does. NaN equals NaN.
struct FindKeys {
  static constexpr OpInfo kInfo{"FindKeys", 2, 0, "graphopt"};
  // Whether an element without a key is an error.
  bool must_find = false;

  void Fields(FieldVisitor& f) { f("must_find", must_find); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// The chance of each class, by the second method of Wu, Lin and Weng (2004). The operand is [rows, pairs]: for each two
// classes i < j, the chance that i wins against j.
struct CoupleChances {
  static constexpr OpInfo kInfo{"CoupleChances", 1, 0, "graphopt"};
  int64_t classes = 2;

  void Fields(FieldVisitor& f) { f("classes", classes); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

}  // namespace graphopt::ops
