// Identities of elementwise arithmetic.
#include "passes/rules/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/passes/rule.h"
#include "passes/algebra/signs.h"
#include "passes/rewrite/matcher.h"

namespace graphopt {
namespace {

using ops::Add;
using ops::Div;
using ops::Mul;
using ops::Neg;
using ops::Sub;

Rule RemoveNeutralOperand() {
  const Pattern x = Any(), one = Number(1), zero = Number(0);
  const Pattern root = OneOf({Op<Mul, Div, ops::Pow, ops::And>(x, one), Op<Add, Sub, ops::Or, ops::Xor>(x, zero)});
  return {"remove-neutral-operand", "x * 1, x / 1, x ^ 1, x + 0, x - 0, x and true, and x or false are x.", root,
          [=](const Match& m, Builder&) -> Rewrite {
            if (!BroadcastsTo(m.type(m[one] ? one : zero), m.type(x))) return Refuse("the constant may enlarge x");
            if (EndsFusedSpelling(m.root(), m.target())) return Refuse("it is part of a function that runtimes fuse");
            const bool is_exact = m[one] || std::signbit(m.constant(zero).DoubleAt(0)) == m.root().Is<Add>();
            if (!is_exact && MayShowSignOfZero(*m[root])) return Refuse("it turns -0 into 0, and the sign may matter");
            return m[x];
          }};
}

Rule RemoveLoneOperand() {
  const Pattern root = Op<ops::Max, ops::Min, ops::Sum, ops::Mean>().Where(
      [](const Value& value) { return value.producer()->num_operands() == 1; }, "have one operand");
  return {"remove-lone-operand", "The maximum, minimum, sum or mean of one tensor is that tensor.", root,
          [](const Match& m, Builder&) -> Rewrite { return m.root().operand(0); }};
}

template <OpStruct... T>
Pattern Twice(const Pattern& x) {
  return OneOf({Op<T>(Op<T>(x))...});
}

Rule CancelNegations() {
  const Pattern x = Any();
  return {"cancel-negations", "Negating twice does nothing.", Twice<Neg, ops::Not, ops::BitwiseNot>(x),
          [=](const Match& m, Builder&) -> Rewrite { return m[x]; }};
}

Rule RemoveRepeat() {
  return {"remove-repeat", "Abs, Relu, Sign and rounding do nothing the second time.",
          Twice<ops::Abs, ops::Relu, ops::Sign, ops::Ceil, ops::Floor, ops::Round>(Any()),
          [](const Match& m, Builder&) -> Rewrite { return m.root().operand(0); }};
}

Rule AbsorbNegation() {
  const Pattern x = Any(), y = Any();
  return {"absorb-negation", "x + -y is x - y, and x - -y is x + y.", Op<Add, Sub>(x, Op<Neg>(y).UsedOnce()),
          [=](const Match& m, Builder& b) -> Rewrite {
            return m.root().Is<Add>() ? b.Add(Sub{}, m[x], m[y]) : b.Add(Add{}, m[x], m[y]);
          }};
}

Rule MultiplyByReciprocal() {
  const Pattern x = Any(), y = Floats(), one = Number(1), exponent = Number(-0.5);
  const Pattern inverse = OneOf({Op<ops::Reciprocal>(y), Op<Div>(one, y), Op<ops::Pow>(y, exponent)}).Ranked();
  return {"divide-directly", "x * (1 / y) is x / y, and x * y ^ -0.5 is x / sqrt(y).", Op<Mul>(x, inverse.UsedOnce()),
          [=](const Match& m, Builder& b) -> Rewrite {
            if (m.type(inverse).dims() != m.type(y).dims()) return Refuse("the constant may enlarge y");
            if (m[exponent] && !HasNoMinus(*m[y])) return Refuse("y may be -0 or -infinity, whose roots differ");
            return b.Add(Div{}, m[x], m[exponent] ? b.Add(ops::Sqrt{}, m[y]) : m[y]);
          }};
}

Rule MergeFactors() {
  const Pattern x = Floats(), first = Const(), second = Const(), inner = Op<Mul, Div>(x, first).UsedOnce();
  return {"merge-factors", "Two constant factors or divisors of floats are one.", Op<Mul, Div>(inner, second),
          [=](const Match& m, Builder& b) -> Rewrite {
            if (EndsFusedSpelling(m.node(inner), m.target()))
              return Refuse("it is part of a function that runtimes fuse");
            if (!IsModerateFactor(m.constant(first)) || !IsModerateFactor(m.constant(second))) {
              return Refuse("the product of the constants may be out of range");
            }
            const Operator combine = m.node(inner).op() == m.root().op() ? Operator(Mul{}) : Div{};
            return b.Add(m.node(inner).op(), m[x], b.Add(combine, m[first], m[second]));
          }};
}

Rule MergeAddends() {
  const Pattern x = Floats(), first = Const(), second = Const(), inner = Op<Add, Sub>(x, first).UsedOnce();
  return {"merge-addends", "Two constant addends of floats are one.", Op<Add, Sub>(inner, second),
          [=](const Match& m, Builder& b) -> Rewrite {
            if (IsExtremeAddend(m.constant(first)) || IsExtremeAddend(m.constant(second))) {
              return Refuse("an addend is so small or large that its rounding matters");
            }
            const Operator combine = m.node(inner).op() == m.root().op() ? Operator(Add{}) : Sub{};
            return b.Add(m.node(inner).op(), m[x], b.Add(combine, m[first], m[second]));
          }};
}

}  // namespace

Pattern Floats() {
  return Any().Ranked().Where([](const Value& value) { return IsFloat(value.type().dtype); }, "hold floats");
}

Pattern NarrowFloats() {
  return Floats().Where([](const Value& value) { return BitWidth(value.type().dtype) <= 32; }, "have at most 32 bits");
}

Pattern Uniform() {
  return Const().Where([](const Value& value) { return value.constant()->UniformValue().has_value(); },
                       "be one number");
}

Pattern About(double value) {
  const auto holds = [value](const Value& candidate) {
    const Tensor& tensor = *candidate.constant();
    const double given = tensor.DoubleAt(0);
    return std::abs(given - value) <= 2e-5 * std::abs(value) ||
           (IsFloat(tensor.dtype()) && given == Tensor::Scalar(tensor.dtype(), value).DoubleAt(0));
  };
  return Uniform().Where(holds, absl::StrCat("be about ", value));
}

bool BroadcastsTo(const Type& operand, const Type& target) {
  if (!operand.is_ranked()) return false;
  if (operand.rank() == 0) return true;
  if (!target.is_ranked() || operand.rank() > target.rank()) return false;
  for (int axis = -operand.rank(); axis < 0; ++axis) {
    if (operand.dim(axis) != 1 && operand.dim(axis) != target.dim(axis)) return false;
  }
  return true;
}

bool IsModerateFactor(const Tensor& factor) {
  const double limit = std::sqrt(factor.dtype() == DType::kFloat16 ? 0x1p-14 : std::numeric_limits<float>::min());
  return std::ranges::all_of(factor.ToDoubles(),
                             [&](double value) { return std::abs(value) >= limit && std::abs(value) <= 1 / limit; });
}

bool IsExtremeAddend(const Tensor& addend) {
  const double size = std::abs(addend.UniformValue().value_or(0));
  return size != 0 && (size < 1e-3 || size > 1e3);
}

bool EndsFusedSpelling(const Node& node, const Target& target) {
  static const Pattern kEnd = [] {
    const Pattern gate = Op<Add>(Op<ops::Erf, ops::Tanh>(), Number(1));
    const Pattern normalized = Op<Div>(Any(), Op<ops::Sqrt>(Op<Add>(Op<ops::ReduceMean>(), Any())));
    return OneOf({Op<Mul>(Op<Mul>(Any(), gate), Number(0.5)), Maybe<Add>(Op<Mul>(normalized, Any()), Any())});
  }();
  return target.spellings.keeps_fusable_forms && Matcher(node).Search(kEnd, [](const Match&) { return true; });
}

Rules ArithmeticRules() {
  return {RemoveNeutralOperand(), RemoveLoneOperand(),    CancelNegations(), RemoveRepeat(),
          AbsorbNegation(),       MultiplyByReciprocal(), MergeFactors(),    MergeAddends()};
}

}  // namespace graphopt
