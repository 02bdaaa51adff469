// Arithmetic, comparison and logic, with broadcasting. Most of these ops are rows of elementwise.def.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

#define GRAPHOPT_ELEMENTWISE_OP(Name, operands, traits, ...)                 \
  struct Name {                                                              \
    static constexpr OpInfo kInfo{#Name, operands, kElementwise | (traits)}; \
    absl::Status Infer(InferContext& c) const;                               \
    absl::Status Evaluate(EvalContext& c) const;                             \
    __VA_ARGS__                                                              \
  };
#define GRAPHOPT_UNARY_WITH_ONE(Name, a, usual_a, formula) \
  GRAPHOPT_ELEMENTWISE_OP(Name, 1, 0, float a = usual_a; void Fields(FieldVisitor& f) { f(#a, a); })
#define GRAPHOPT_UNARY_WITH_TWO(Name, a, usual_a, b, usual_b, formula) \
  GRAPHOPT_ELEMENTWISE_OP(                                             \
      Name, 1, 0, float a = usual_a; float b = usual_b; void Fields(FieldVisitor& f) { f(#a, a), f(#b, b); })
#define GRAPHOPT_UNARY(Name, Domain, formula) GRAPHOPT_ELEMENTWISE_OP(Name, 1, 0)
#define GRAPHOPT_BINARY(Name, traits, Domain, formula) GRAPHOPT_ELEMENTWISE_OP(Name, 2, traits)
#include "graphopt/ir/ops/elementwise.def"

// Integers round toward zero, and a zero divisor is an error.
GRAPHOPT_ELEMENTWISE_OP(Div, 2, 0)
// The exponent may have another element type.
GRAPHOPT_ELEMENTWISE_OP(Pow, 2, 0)
GRAPHOPT_ELEMENTWISE_OP(Equal, 2, kCommutative)
// Operands: condition, if true, if false.
GRAPHOPT_ELEMENTWISE_OP(Where, 3, 0)
// Operands: x, [min], [max]. Where min > max, the result is max.
GRAPHOPT_ELEMENTWISE_OP(Clip, 1, 0, absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;)
// These take one operand or more. NaN wins.
GRAPHOPT_ELEMENTWISE_OP(Max, 1, kCommutative)
GRAPHOPT_ELEMENTWISE_OP(Min, 1, kCommutative)
GRAPHOPT_ELEMENTWISE_OP(Sum, 1, kCommutative)
GRAPHOPT_ELEMENTWISE_OP(Mean, 1, kCommutative)
#undef GRAPHOPT_ELEMENTWISE_OP

struct Mod {
  static constexpr OpInfo kInfo{"Mod", 2, kElementwise};
  // Whether the result has the sign of the dividend, as in C, rather than that of the divisor.
  bool fmod = false;

  void Fields(FieldVisitor& f) { f("fmod", fmod); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

struct IsInf {
  static constexpr OpInfo kInfo{"IsInf", 1, kElementwise};
  bool detect_negative = true;
  bool detect_positive = true;

  void Fields(FieldVisitor& f) { f("detect_negative", detect_negative), f("detect_positive", detect_positive); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

struct BitShift {
  static constexpr OpInfo kInfo{"BitShift", 2, kElementwise};
  enum class Direction : uint8_t { kLeft, kRight };
  Direction direction = Direction::kLeft;

  void Fields(FieldVisitor& f) { f.Enum("direction", direction, {"LEFT", "RIGHT"}); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

}  // namespace graphopt::ops
