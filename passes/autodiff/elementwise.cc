// The gradients of arithmetic, activations, casts and dropout. At a kink or a tie they are PyTorch's.
#include <numbers>

#include "graphopt/ir/ops/activations.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/exponentials.h"
#include "graphopt/ir/ops/training.h"
#include "passes/autodiff/gradient.h"

namespace graphopt::autodiff {
namespace {

Expr Root(Expr x) { return x.Apply(ops::Sqrt{}); }
Expr Exp(Expr x) { return x.Apply(ops::Exp{}); }

Partials Pow(const Site& s) {
  const Expr given = s.operand(1);
  const Expr exponent = given.CastTo(s.x.dtype());
  const std::optional<double> number =
      given.value()->constant() ? given.value()->constant()->UniformValue() : std::nullopt;
  if (number == 2.0 && !s.wants[1]) return s.dy * (s.x * 2);
  // 0 ^ 0 is constant, but its formula would be 0 * inf.
  const Expr slope = Select(exponent.Apply(ops::Equal{}, 0), 0, exponent * s.x.Apply(ops::Pow{}, exponent - 1));
  const Expr logarithm = Select(s.x.Apply(ops::Equal{}, 0), 1, s.x).Apply(ops::Log{});
  return {s.dy * slope, (s.dy * s.y * logarithm).CastTo(given.dtype())};
}

Partials Clip(const Site& s) {
  const Expr low = s.operand(1), high = s.operand(2);
  Expr passed = s.dy, dhigh;
  if (high) {
    const Expr is_over = (low ? s.x.Apply(ops::Max{}, low) : s.x) > high;
    passed = Select(is_over, 0, s.dy);
    dhigh = Select(is_over, s.dy, 0);
  }
  if (!low) return {passed, Expr(), dhigh};
  const Expr is_under = s.x < low;
  return {Select(is_under, 0, passed), Select(is_under, passed, 0), dhigh};
}

// Equal operands share the gradient.
Partials Extreme(const Site& s) {
  std::vector<Expr> partials;
  Expr count;
  for (int i = 0; i < s.node.num_operands(); ++i) {
    const Expr hit = partials.emplace_back(s.operand(i).Apply(ops::Equal{}, s.y)).CastTo(s.y.dtype());
    count = count ? count + hit : hit;
  }
  const Expr share = s.dy / count;
  for (Expr& partial : partials) partial = Select(partial, share, 0);
  return partials;
}

Partials Gelu(const Site& s) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  const Expr square = s.x * s.x;
  if (s.attrs<ops::Gelu>().approximate == ops::Gelu::Approximation::kNone) {
    const Expr distribution = ((s.x / sqrt2).Apply(ops::Erf{}) + 1) * 0.5;
    return s.dy * (distribution + s.x * Exp(square * -0.5) * (inv_sqrtpi / sqrt2));
  }
  constexpr double kScale = sqrt2 * inv_sqrtpi, kCubic = 0.044715;
  const Expr t = (s.x * (square * (kScale * kCubic) + kScale)).Apply(ops::Tanh{});
  return s.dy * ((1 + t + s.x * (1 - t * t) * (square * (3 * kScale * kCubic) + kScale)) * 0.5);
}

Partials Swish(const Site& s) {
  const Expr scaled = s.x * s.attrs<ops::Swish>().alpha;
  const Expr gate = scaled.Apply(ops::Sigmoid{});
  return s.dy * (gate * (1 + scaled * (1 - gate)));
}

Partials Mish(const Site& s) {
  const Expr t = s.x.Apply(ops::Softplus{}).Apply(ops::Tanh{});
  return s.dy * (t + s.x * s.x.Apply(ops::Sigmoid{}) * (1 - t * t));
}

Partials Dropout(const Site& s) {
  const Expr is_training = s.operand(2);
  if (!is_training) return s.dy;
  const Expr ratio = s.operand(1) ? s.operand(1).CastTo(s.x.dtype()) : s.x.Operand(0.5);
  const Expr scale = Select(is_training, 1 / (1 - ratio), 1);
  return Select(Expr(s.x.builder(), s.node.result(1)), s.dy * scale, 0);
}

Partials CastBack(const Site& s) { return s.dy.CastTo(s.x.dtype()); }

Gradients Arithmetic() {
  return {
      {kOf<ops::Identity>, [](const Site& s) -> Partials { return s.dy; }},
      {kOf<ops::Cast>, CastBack},
      {kOf<ops::CastLike>, CastBack, 1},
      {kOf<ops::Add>, [](const Site& s) -> Partials { return {s.dy, s.dy}; }},
      {kOf<ops::Sub>, [](const Site& s) -> Partials { return {s.dy, -s.dy}; }},
      {kOf<ops::Mul>, [](const Site& s) -> Partials { return {s.dy * s.operand(1), s.dy * s.x}; }},
      {kOf<ops::Div>,
       [](const Site& s) -> Partials {
         const Expr dx = s.dy / s.operand(1);
         return {dx, -(dx * s.y)};
       }},
      {kOf<ops::Mod>,
       [](const Site& s) -> Partials { return {s.dy, s.dy * ((s.y - s.x) / s.operand(1)).Apply(ops::Round{})}; }},
      {kOf<ops::Pow>, Pow},
      {kOf<ops::Sum>, [](const Site& s) -> Partials { return std::vector(s.wants.size(), s.dy); }},
      {kOf<ops::Mean>,
       [](const Site& s) -> Partials { return std::vector(s.wants.size(), s.dy / s.node.num_operands()); }},
      {kOf<ops::Max>, Extreme},
      {kOf<ops::Min>, Extreme},
      {kOf<ops::Clip>, Clip},
      {kOf<ops::Where>, [](const Site& s) -> Partials { return {Expr(), Select(s.x, s.dy, 0), Select(s.x, 0, s.dy)}; }},
      {kOf<ops::Neg>, [](const Site& s) -> Partials { return -s.dy; }},
      {kOf<ops::Abs>, [](const Site& s) -> Partials { return s.dy * s.x.Apply(ops::Sign{}); }},
      {kOf<ops::Reciprocal>, [](const Site& s) -> Partials { return -(s.dy * s.y * s.y); }},
      {kOf<ops::Sqrt>, [](const Site& s) -> Partials { return s.dy / (s.y * 2); }},
      {kOf<ops::Exp>, [](const Site& s) -> Partials { return s.dy * s.y; }},
      {kOf<ops::Log>, [](const Site& s) -> Partials { return s.dy / s.x; }},
      {kOf<ops::Expm1>, [](const Site& s) -> Partials { return s.dy * Exp(s.x); }},
      {kOf<ops::Log1p>, [](const Site& s) -> Partials { return s.dy / (s.x + 1); }},
      {kOf<ops::Erf>,
       [](const Site& s) -> Partials { return s.dy * Exp(-(s.x * s.x)) * (2 * std::numbers::inv_sqrtpi); }},
      {kOf<ops::Sin>, [](const Site& s) -> Partials { return s.dy * s.x.Apply(ops::Cos{}); }},
      {kOf<ops::Cos>, [](const Site& s) -> Partials { return -(s.dy * s.x.Apply(ops::Sin{})); }},
      {kOf<ops::Tan>, [](const Site& s) -> Partials { return s.dy * (1 + s.y * s.y); }},
      {kOf<ops::Asin>, [](const Site& s) -> Partials { return s.dy / Root(1 - s.x * s.x); }},
      {kOf<ops::Acos>, [](const Site& s) -> Partials { return -s.dy / Root(1 - s.x * s.x); }},
      {kOf<ops::Atan>, [](const Site& s) -> Partials { return s.dy / (1 + s.x * s.x); }},
      {kOf<ops::Sinh>, [](const Site& s) -> Partials { return s.dy * s.x.Apply(ops::Cosh{}); }},
      {kOf<ops::Cosh>, [](const Site& s) -> Partials { return s.dy * s.x.Apply(ops::Sinh{}); }},
      {kOf<ops::Tanh>, [](const Site& s) -> Partials { return s.dy * (1 - s.y * s.y); }},
      {kOf<ops::Asinh>, [](const Site& s) -> Partials { return s.dy / Root(s.x * s.x + 1); }},
      {kOf<ops::Acosh>, [](const Site& s) -> Partials { return s.dy / Root(s.x * s.x - 1); }},
      {kOf<ops::Atanh>, [](const Site& s) -> Partials { return s.dy / (1 - s.x * s.x); }},
      {kOf<ops::Ceil>},
      {kOf<ops::Floor>},
      {kOf<ops::Round>},
      {kOf<ops::Sign>},
  };
}

Gradients Activations() {
  return {
      // From y, so that x need not be kept.
      {kOf<ops::Relu>, [](const Site& s) -> Partials { return Select(s.y > 0, s.dy, 0); }},
      {kOf<ops::LeakyRelu>,
       [](const Site& s) -> Partials { return Select(s.x > 0, s.dy, s.dy * s.attrs<ops::LeakyRelu>().alpha); }},
      {kOf<ops::PRelu>,
       [](const Site& s) -> Partials {
         const Expr is_positive = s.x > 0;
         return {Select(is_positive, s.dy, s.dy * s.operand(1)), Select(is_positive, 0, s.dy * s.x)};
       }},
      {kOf<ops::ThresholdedRelu>,
       [](const Site& s) -> Partials { return Select(s.x > s.attrs<ops::ThresholdedRelu>().alpha, s.dy, 0); }},
      {kOf<ops::Elu>,
       [](const Site& s) -> Partials { return Select(s.x > 0, s.dy, s.dy * (s.y + s.attrs<ops::Elu>().alpha)); }},
      {kOf<ops::Celu>,
       [](const Site& s) -> Partials { return Select(s.x > 0, s.dy, s.dy * (s.y / s.attrs<ops::Celu>().alpha + 1)); }},
      {kOf<ops::Selu>,
       [](const Site& s) -> Partials {
         const auto& [alpha, gamma] = s.attrs<ops::Selu>();
         return s.dy * Select(s.x > 0, gamma, s.y + double{alpha} * gamma);
       }},
      {kOf<ops::Sigmoid>, [](const Site& s) -> Partials { return s.dy * (s.y * (1 - s.y)); }},
      {kOf<ops::HardSigmoid>,
       [](const Site& s) -> Partials {
         return Select((s.y > 0) & (s.y < 1), s.dy * s.attrs<ops::HardSigmoid>().alpha, 0);
       }},
      {kOf<ops::HardSwish>,
       [](const Site& s) -> Partials { return Select(s.x > -3, Select(s.x < 3, s.dy * (s.x / 3 + 0.5), s.dy), 0); }},
      {kOf<ops::Softplus>, [](const Site& s) -> Partials { return s.dy * s.x.Apply(ops::Sigmoid{}); }},
      {kOf<ops::Softsign>,
       [](const Site& s) -> Partials {
         const Expr divisor = 1 + s.x.Apply(ops::Abs{});
         return s.dy / (divisor * divisor);
       }},
      {kOf<ops::Shrink>,
       [](const Site& s) -> Partials { return Select(s.x.Apply(ops::Abs{}) > s.attrs<ops::Shrink>().lambd, s.dy, 0); }},
      {kOf<ops::Gelu>, Gelu},
      {kOf<ops::Swish>, Swish},
      {kOf<ops::Mish>, Mish},
      {.op = kOf<ops::Dropout>, .formula = Dropout, .operands = 1, .results = 2},
      {kOf<ops::KeyedDropout>, [](const Site& s) -> Partials { return s.dy.Apply(s.node.op(), s.operand(1)); }},
      {Named("Bernoulli")},
      {Named("RandomNormalLike")},
      {Named("RandomUniformLike")},
  };
}

}  // namespace

Gradients ElementwiseGradients() {
  Gradients all = Arithmetic();
  std::ranges::copy(Activations(), std::back_inserter(all));
  return all;
}

}  // namespace graphopt::autodiff
