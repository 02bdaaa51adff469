// Rules that recognise activation functions.
#include <cmath>
#include <numbers>

#include "graphopt/ir/ops/activations.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/passes/rule.h"
#include "passes/rules/arithmetic.h"

namespace graphopt {
namespace {

using ops::Add;
using ops::Div;
using ops::Gelu;
using ops::HardSigmoid;
using ops::Mul;

constexpr float kSixth = 1.0F / 6;

// x * factor, or x / (1 / factor).
Pattern Times(const Pattern& x, double factor) {
  return OneOf({Op<Mul>(x, About(factor)), Op<Div>(x, About(1 / factor))});
}

// x * y * factor, in any grouping.
Pattern Times(const Pattern& x, const Pattern& y, double factor) {
  return OneOf({Times(Op<Mul>(x, y).UsedOnce(), factor), Op<Mul>(Times(x, factor), y), Op<Mul>(x, Times(y, factor))});
}

// A rule whose pattern is a function of each element of `x` alone.
Rule Recognize(std::string name, std::string description, const Pattern& pattern, const Pattern& x,
               std::function<Value*(const Match&, Builder&)> build) {
  return {std::move(name), std::move(description), pattern,
          [x, build = std::move(build)](const Match& m, Builder& b) -> Rewrite {
            if (!BroadcastsTo(m.root().result()->type(), m.type(x))) return Refuse("a constant may enlarge x");
            return build(m, b);
          }};
}

Rule RecognizeGelu() {
  using std::numbers::pi;
  using std::numbers::sqrt2;
  const double cubic = 0.044715, slope = std::sqrt(2 / pi);
  const Pattern x = NarrowFloats(), erf = Op<ops::Erf>(Times(x, 1 / sqrt2));
  const Pattern square = OneOf({Op<Mul>(x, x), Op<ops::Pow>(x, Number(2))});
  const Pattern cube = OneOf({Op<ops::Pow>(x, Number(3)), Op<Mul>(square, x)});
  const Pattern tanh = Op<ops::Tanh>(OneOf({
      Times(Op<Add>(x, OneOf({Times(cube, cubic), Op<Mul>(Times(x, x, cubic), x)})), slope),
      Times(x, Op<Add>(OneOf({Times(x, x, cubic), Times(square, cubic)}), Number(1)), slope),
  }));
  const Pattern gate = Op<Add>(OneOf({erf, tanh}).UsedOnce(), Number(1)).UsedOnce();
  return Recognize("recognize-gelu", "x * (1 + erf(x / sqrt(2))) / 2 is Gelu, as is its approximation with tanh.",
                   Times(x, gate, 0.5), x, [=](const Match& m, Builder& b) {
                     return b.Add(Gelu{m[erf] ? Gelu::Approximation::kNone : Gelu::Approximation::kTanh}, m[x]);
                   });
}

Rule RecognizeSwish() {
  const Pattern x = NarrowFloats(), alpha = Uniform();
  return Recognize("recognize-swish", "x * sigmoid(alpha * x) is Swish.",
                   Op<Mul>(x, Op<ops::Sigmoid>(Maybe<Mul>(x, alpha)).UsedOnce()), x, [=](const Match& m, Builder& b) {
                     return b.Add(ops::Swish{m[alpha] ? static_cast<float>(m.constant(alpha).DoubleAt(0)) : 1}, m[x]);
                   });
}

Rule RecognizeMish() {
  const Pattern x = NarrowFloats();
  return Recognize("recognize-mish", "x * tanh(softplus(x)) is Mish.",
                   Op<Mul>(x, Op<ops::Tanh>(Op<ops::Softplus>(x)).UsedOnce()), x,
                   [=](const Match& m, Builder& b) { return b.Add(ops::Mish{}, m[x]); });
}

Rule RecognizeHardSigmoid() {
  const Pattern x = NarrowFloats(), ramp = Op<ops::Clip>(Op<Add>(x, Number(3)), Number(0), Number(6)).UsedOnce();
  const Pattern gated = Times(x, ramp, kSixth);
  return Recognize("recognize-hard-sigmoid", "clip(x + 3, 0, 6) / 6 is HardSigmoid, also as a factor of x.",
                   OneOf({Times(ramp, kSixth), gated}), x, [=](const Match& m, Builder& b) {
                     Value* gate = b.Add(HardSigmoid{kSixth, 0.5F}, m[x]);
                     return m[gated] ? b.Add(Mul{}, m[x], gate) : gate;
                   });
}

// Exporters merge the sixth with whatever factor follows.
Rule RecognizeScaledHardSigmoid() {
  const Pattern x = NarrowFloats(),
                ramp = Op<ops::Clip>(Op<Add>(x, Number(3)).UsedOnce(), Number(0), Number(6)).UsedOnce();
  const Pattern factor =
      Uniform().Where([](const Value& value) { return IsModerateFactor(*value.constant()); }, "be of moderate size");
  return Recognize("recognize-hard-sigmoid", "With any other factor, it is six times that HardSigmoid.",
                   Op<Mul, Div>(Op<Mul>(x, ramp).UsedOnce(), factor), x, [=](const Match& m, Builder& b) {
                     const double given = m.constant(factor).DoubleAt(0);
                     Value* gated = b.Add(Mul{}, m[x], b.Add(HardSigmoid{kSixth, 0.5F}, m[x]));
                     return b.Add(Mul{}, gated, b.ScalarLike(gated, m.root().Is<Mul>() ? 6 * given : 6 / given));
                   });
}

Rule RecognizeHardSwish() {
  const auto has_slope = [](const Value& value) {
    const HardSigmoid& gate = *value.ProducedBy<HardSigmoid>();
    return std::abs(gate.alpha - kSixth) < 1e-6F && gate.beta == 0.5F;
  };
  const Pattern x = NarrowFloats(), gate = Op<HardSigmoid>(x).Where(has_slope, "have alpha 1/6 and beta 1/2");
  return Recognize("recognize-hard-swish", "x * HardSigmoid(x) with a slope of 1/6 is HardSwish.",
                   Op<Mul>(x, gate.UsedOnce()), x,
                   [=](const Match& m, Builder& b) { return b.Add(ops::HardSwish{}, m[x]); });
}

}  // namespace

Rules ActivationRules() {
  return {RecognizeGelu(),     RecognizeSwish(), RecognizeMish(), RecognizeHardSigmoid(), RecognizeScaledHardSigmoid(),
          RecognizeHardSwish()};
}

}  // namespace graphopt
