// The activations that are no rows of elementwise.def, whose ops this header gives too.
#pragma once

#include "graphopt/ir/ops/elementwise.h"

namespace graphopt::ops {

// x * (1 + erf(x / sqrt(2))) / 2, or with tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)) in place of the erf.
struct Gelu {
  static constexpr OpInfo kInfo{"Gelu", 1, kElementwise};
  enum class Approximation : uint8_t { kNone, kTanh };
  Approximation approximate = Approximation::kNone;

  void Fields(FieldVisitor& f) { f.Enum("approximate", approximate, {"none", "tanh"}); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Operands: x, [ratio, by default 0.5], [training mode, by default false]. Results: y, [the mask of what is kept].
// Outside training, y is x.
struct Dropout {
  static constexpr OpInfo kInfo{"Dropout", 1, kNondeterministic};
  std::optional<int64_t> seed;

  void Fields(FieldVisitor& f) { f("seed", seed); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

}  // namespace graphopt::ops
