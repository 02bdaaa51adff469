#include "graphopt/ir/ops/exponentials.h"

#include <cmath>

#include "graphopt/ir/op_registry.h"
#include "ir/ops/expr.h"
#include "ir/ops/map.h"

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

// Where 1 + x would drop digits, log(1 + x) = 2 * atanh(x / (2 + x)).
absl::StatusOr<Values> Log1p::Decompose(const Node& node, Builder& b) const {
  const Expr x = Expr(b, node.operand(0)).Widened();
  const Expr is_small = x.Apply(Abs{}) < 0.5;
  const Expr of_small = (x / (x + 2)).Apply(Atanh{}) * 2;
  return Values{Select(is_small, of_small, (x + 1).Apply(Log{})).CastTo(node.result()->type().dtype).value()};
}

void RegisterExponentialOps(OpRegistry& registry) { registry.Register<Expm1, Log1p>(); }

}  // namespace graphopt::ops
