#include "passes/algebra/monomial.h"

#include <algorithm>
#include <cmath>

#include "graphopt/ir/ops/elementwise.h"

namespace graphopt {
namespace {

constexpr int kDepth = 6;

void Gather(Monomial& monomial, Value* value, double power, Monomial::Roots roots, int depth) {
  const Node* node = depth > 0 ? value->producer() : nullptr;
  const auto gather = [&](int operand, double times) {
    Gather(monomial, node->operand(operand), power * times, roots, depth - 1);
  };
  const auto is_root = [&] {
    const Tensor* exponent = node->Is<ops::Pow>() ? node->operand(1)->constant() : nullptr;
    return node->Is<ops::Sqrt>() || (exponent && exponent->UniformValue() == 0.5);
  };
  if (const std::optional<double> number = value->constant() ? value->constant()->UniformValue() : std::nullopt) {
    monomial.constant *= std::pow(*number, power);
  } else if (node && node->Is<ops::Mul, ops::Div>()) {
    gather(0, 1);
    gather(1, node->Is<ops::Mul>() ? 1 : -1);
  } else if (node && node->Is<ops::Neg>()) {
    monomial.constant *= std::pow(-1, power);
    gather(0, 1);
  } else if (node && node->Is<ops::Reciprocal>()) {
    gather(0, -1);
  } else if (node && roots == Monomial::kThroughRoots && is_root()) {
    gather(0, 0.5);
  } else {
    auto& powers = monomial.powers;
    auto factor = std::ranges::find(powers, value, &std::pair<Value*, double>::first);
    if (factor == powers.end()) factor = powers.emplace(factor, value, 0);
    factor->second += power;
    if (factor->second == 0) powers.erase(factor);
  }
}

}  // namespace

bool HasOneElement(const Value* value) { return value->type().is_ranked() && Product(value->type().dims()) == 1; }

Monomial Monomial::Of(Value* value, Roots roots) {
  Monomial monomial;
  monomial.Multiply(value, 1, roots);
  return monomial;
}

void Monomial::Multiply(Value* value, double power, Roots roots) { Gather(*this, value, power, roots, kDepth); }

bool Monomial::IsScalar() const {
  return std::isfinite(static_cast<float>(constant)) &&
         std::ranges::all_of(powers, [](const auto& factor) { return HasOneElement(factor.first); });
}

std::optional<double> Monomial::RatioTo(const Monomial& other) const {
  const double ratio = constant / other.constant;
  const bool is_fixed = std::isfinite(static_cast<float>(ratio)) && std::ranges::is_permutation(powers, other.powers);
  return is_fixed ? std::optional(ratio) : std::nullopt;
}

Value* Monomial::Build(const Value* like, Builder& b) const {
  Value* product = b.ScalarLike(like, constant);
  for (const auto& [value, power] : powers) {
    for (int left = static_cast<int>(std::abs(power)); left > 0; --left)
      product = power > 0 ? b.Add(ops::Mul{}, product, value) : b.Add(ops::Div{}, product, value);
  }
  return product;
}

}  // namespace graphopt
