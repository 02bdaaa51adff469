// Elementwise ops in terms of each other. Each form keeps NaN and the infinities.
#include <algorithm>
#include <cmath>

#include "graphopt/ir/ops/activations.h"
#include "passes/targets/forms.h"

namespace graphopt::targets {
namespace {

bool IsReal(const Site& s) { return IsFloat(s[0].dtype()); }

std::optional<double> UniformOf(Expr x) {
  const Tensor* constant = x.value()->constant();
  return constant && constant->num_elements() == 1 && constant->rank() <= 1 ? constant->UniformValue() : std::nullopt;
}

Expr PowerAsProducts(const Site& s) {
  const double exponent = s[1].rank() <= s[0].rank() ? UniformOf(s[1]).value_or(0) : 0;
  if (exponent != 1 && exponent != 2 && exponent != 3 && exponent != 4) return {};
  Expr product = s[0];
  for (int factors = 1; factors < exponent; ++factors) product = product * s[0];
  return product;
}

// The reciprocal of a very large or very small divisor would lose its digits.
Expr QuotientAsProduct(const Site& s) {
  const Tensor* divisor = s[1].value()->constant();
  const double limit = s[0].dtype() == DType::kFloat16 ? 0x1p13 : 0x1p120;
  const auto is_moderate = [&](double value) { return std::abs(value) > 1 / limit && std::abs(value) < limit; };
  if (!IsReal(s) || !divisor || !std::ranges::all_of(divisor->ToDoubles(), is_moderate)) return {};
  return s[0] * s[1].Apply(ops::Reciprocal{});
}

template <typename Op>
Expr InPairs(const Site& s) {
  Expr result = s[0];
  for (int i = 1; i < s.node->num_operands(); ++i) result = result.Apply(Op{}, s[i]);
  return result;
}

// The first operand where it is NaN or `Wins`.
template <typename Wins>
Expr ByChoice(const Site& s) {
  if (s.node->num_operands() != 2) return {};
  const Expr wins = s[0].Apply(Wins{}, s[1]);
  return Select(IsReal(s) ? wins.Apply(ops::Or{}, s[0].Apply(ops::IsNaN{})) : wins, s[0], s[1]);
}

Expr Slope(const Site& s) { return s[1] ? s[1] : s[0].Operand(s.node->As<ops::LeakyRelu>()->alpha); }

template <typename Strict>
Expr OrEqual(const Site& s) {
  return s[0].Apply(Strict{}, s[1]).Apply(ops::Or{}, s[0].Apply(ops::Equal{}, s[1]));
}

Expr AsInts(Expr truth) { return truth.CastTo(DType::kInt32); }

}  // namespace

Forms ArithmeticForms() {
  return {
      FormOf({"Identity"}, [](const Site& s) { return s[0]; }),
      FormOf({"Neg"}, [](const Site& s) { return s[0] * -1; }),
      FormOf({"Neg"}, [](const Site& s) { return -0.0 - s[0]; }),
      FormOf({"Sub"}, [](const Site& s) { return s[0] + -s[1]; }),
      FormOf({"Add"}, [](const Site& s) { return s[0] - -s[1]; }),
      FormOf({"Div"}, QuotientAsProduct),
      FormOf({"Div"}, [](const Site& s) { return IsReal(s) ? s[0] * s[1].Apply(ops::Reciprocal{}) : Expr(); }),
      FormOf({"Reciprocal"}, [](const Site& s) { return 1 / s[0]; }),
      FormOf({"Reciprocal"}, [](const Site& s) { return s[0].Apply(ops::Pow{}, -1); }),
      FormOf({"Pow"}, PowerAsProducts),
      FormOf({"Sum"}, InPairs<ops::Add>),
      FormOf({"Mean"}, [](const Site& s) { return InPairs<ops::Add>(s) / s.node->num_operands(); }),
      FormOf({"Max"}, InPairs<ops::Max>),
      FormOf({"Min"}, InPairs<ops::Min>),
      FormOf({"Max"}, ByChoice<ops::Greater>),
      FormOf({"Min"}, ByChoice<ops::Less>),
      FormOf({"Abs"},
             [](const Site& s) { return IsReal(s) ? s[0].Apply(ops::Relu{}) + (-s[0]).Apply(ops::Relu{}) : Expr(); }),
      FormOf({"Abs"}, [](const Site& s) { return Select(s[0] < 0, -s[0], s[0]); }),
      FormOf({"Ceil"}, [](const Site& s) { return -(-s[0]).Apply(ops::Floor{}); }),
      FormOf({"Floor"}, [](const Site& s) { return -(-s[0]).Apply(ops::Ceil{}); }),
      FormOf({"Relu"}, [](const Site& s) { return s[0].Apply(ops::Max{}, 0); }),
      FormOf({"Relu"}, [](const Site& s) { return IsReal(s) ? s[0].Apply(ops::Clip{}, 0, HUGE_VAL) : Expr(); }),
      FormOf({"LeakyRelu"}, [](const Site& s) { return s[0].Apply(ops::PRelu{}, Slope(s)); }),
      FormOf({"LeakyRelu", "PRelu"},
             [](const Site& s) { return s[0].Apply(ops::Relu{}) - (-s[0]).Apply(ops::Relu{}) * Slope(s); }),
      FormOf({"HardSigmoid"},
             [](const Site& s) {
               const auto& op = *s.node->As<ops::HardSigmoid>();
               return (s[0] * op.alpha + op.beta).Apply(ops::Clip{}, 0, 1);
             }),
      FormOf({"Sigmoid"}, [](const Site& s) { return 1 / ((-s[0]).Apply(ops::Exp{}) + 1); }),
      FormOf({"Sigmoid"}, [](const Site& s) { return (s[0] * 0.5).Apply(ops::Tanh{}) * 0.5 + 0.5; }),
      FormOf({"Tanh"}, [](const Site& s) { return (s[0] * 2).Apply(ops::Sigmoid{}) * 2 - 1; }),
      FormOf({"Softplus"},
             [](const Site& s) {
               return s[0].Apply(ops::Relu{}) + ((-s[0].Apply(ops::Abs{})).Apply(ops::Exp{}) + 1).Apply(ops::Log{});
             }),
      FormOf({"Greater"}, [](const Site& s) { return s[1] < s[0]; }),
      FormOf({"Less"}, [](const Site& s) { return s[1] > s[0]; }),
      FormOf({"GreaterOrEqual"}, [](const Site& s) { return s[1].Apply(ops::LessOrEqual{}, s[0]); }),
      FormOf({"LessOrEqual"}, [](const Site& s) { return s[1].Apply(ops::GreaterOrEqual{}, s[0]); }),
      FormOf({"GreaterOrEqual"},
             [](const Site& s) { return IsReal(s) ? OrEqual<ops::Greater>(s) : (s[0] < s[1]).Apply(ops::Not{}); }),
      FormOf({"LessOrEqual"},
             [](const Site& s) { return IsReal(s) ? OrEqual<ops::Less>(s) : (s[0] > s[1]).Apply(ops::Not{}); }),
      FormOf({"IsNaN"}, [](const Site& s) { return s[0].Apply(ops::Equal{}, s[0]).Apply(ops::Not{}); }),
      FormOf({"Not"}, [](const Site& s) { return (1 - AsInts(s[0])).CastTo(DType::kBool); }),
      FormOf({"And"}, [](const Site& s) { return (AsInts(s[0]) * AsInts(s[1])).CastTo(DType::kBool); }),
      FormOf({"Or"}, [](const Site& s) { return (AsInts(s[0]) + AsInts(s[1])).CastTo(DType::kBool); }),
      FormOf({"Xor"}, [](const Site& s) { return (AsInts(s[0]) - AsInts(s[1])).CastTo(DType::kBool); }),
  };
}

}  // namespace graphopt::targets
