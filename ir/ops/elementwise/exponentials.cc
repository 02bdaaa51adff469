#include "graphopt/ir/ops/exponentials.h"

#include <cmath>

#include "graphopt/ir/op_registry.h"
#include "ir/ops/common/expr.h"
#include "ir/ops/elementwise/map.h"

namespace graphopt::ops {

absl::Status Expm1::Infer(InferContext& c) const { return InferMap(c, kInfo.name); }

absl::Status Expm1::Evaluate(EvalContext& c) const {
  return MapUnary<double>(c, [](double x) { return std::expm1(x); });
}

// tanh(x / 2) = (exp(x) - 1) / (exp(x) + 1), and nothing cancels in the product.
absl::StatusOr<Values> Expm1::Decompose(const Node& node, Builder& b) const {
  const Expr x = Expr(b, node.operand(0)).Widened();
  const Expr half_tangent = (x * 0.5).Apply(Tanh{});
  return Values{(half_tangent * (x.Apply(Exp{}) + 1)).CastTo(node.result()->type().dtype).value()};
}

absl::Status Log1p::Infer(InferContext& c) const { return InferMap(c, kInfo.name); }

absl::Status Log1p::Evaluate(EvalContext& c) const {
  return MapUnary<double>(c, [](double x) { return std::log1p(x); });
}

// A step of Newton's method brings back the digits of a small x that 1 + x drops. A zero keeps its sign.
absl::StatusOr<Values> Log1p::Decompose(const Node& node, Builder& b) const {
  const Expr x = Expr(b, node.operand(0)).Widened();
  const Expr size = x.Apply(Abs{}), sum = x + 1;
  const Expr rough = sum.Apply(Log{});
  const Expr refined = rough + (x - rough.Apply(Expm1{})) / sum;
  const Expr of_small = Select(size > 0.0, refined, x);
  return Values{Select(size < 0.5, of_small, rough).CastTo(node.result()->type().dtype).value()};
}

void RegisterExponentialOps(OpRegistry& registry) { registry.Register<Expm1, Log1p>(); }

}  // namespace graphopt::ops
