// Activation functions that have attributes, and Dropout. Those without are rows of elementwise.def.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// x < 0 ? alpha * x : x.
struct LeakyRelu {
  static constexpr OpInfo kInfo{"LeakyRelu", 1, kElementwise};
  float alpha = 0.01F;

  void Fields(FieldVisitor& f) { f("alpha", alpha); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// x < 0 ? alpha * (exp(x) - 1) : x.
struct Elu {
  static constexpr OpInfo kInfo{"Elu", 1, kElementwise};
  float alpha = 1;

  void Fields(FieldVisitor& f) { f("alpha", alpha); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// gamma * Elu(x).
struct Selu {
  static constexpr OpInfo kInfo{"Selu", 1, kElementwise};
  float alpha = 1.6732632F;
  float gamma = 1.050701F;

  void Fields(FieldVisitor& f) { f("alpha", alpha), f("gamma", gamma); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// x < 0 ? alpha * (exp(x / alpha) - 1) : x.
struct Celu {
  static constexpr OpInfo kInfo{"Celu", 1, kElementwise};
  float alpha = 1;

  void Fields(FieldVisitor& f) { f("alpha", alpha); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// alpha * x + beta, clipped to [0, 1].
struct HardSigmoid {
  static constexpr OpInfo kInfo{"HardSigmoid", 1, kElementwise};
  float alpha = 0.2F;
  float beta = 0.5F;

  void Fields(FieldVisitor& f) { f("alpha", alpha), f("beta", beta); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// x > alpha ? x : 0.
struct ThresholdedRelu {
  static constexpr OpInfo kInfo{"ThresholdedRelu", 1, kElementwise};
  float alpha = 1;

  void Fields(FieldVisitor& f) { f("alpha", alpha); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// x * (1 + erf(x / sqrt(2))) / 2, or with tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)) in place of the erf.
struct Gelu {
  static constexpr OpInfo kInfo{"Gelu", 1, kElementwise};
  enum class Approximation : uint8_t { kNone, kTanh };
  Approximation approximate = Approximation::kNone;

  void Fields(FieldVisitor& f) { f.Enum("approximate", approximate, {"none", "tanh"}); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// x * sigmoid(alpha * x).
struct Swish {
  static constexpr OpInfo kInfo{"Swish", 1, kElementwise};
  float alpha = 1;

  void Fields(FieldVisitor& f) { f("alpha", alpha); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// x + bias below -lambd, x - bias above lambd, and 0 between.
struct Shrink {
  static constexpr OpInfo kInfo{"Shrink", 1, kElementwise};
  float bias = 0;
  float lambd = 0.5F;

  void Fields(FieldVisitor& f) { f("bias", bias), f("lambd", lambd); }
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
