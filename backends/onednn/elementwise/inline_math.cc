// The approximations are those of simd/math-inl.h, so that a result hardly depends on which path computes it.
#include "backends/onednn/elementwise/inline_math.h"

#include <iterator>
#include <numbers>

namespace graphopt::onednn {
namespace {

// The coefficients start with the constant one.
Term Polynomial(Term x, std::initializer_list<float> coefficients) {
  auto coefficient = std::rbegin(coefficients);
  Term value = *coefficient;
  while (++coefficient != std::rend(coefficients)) value = MulAdd(value, x, *coefficient);
  return value;
}

// exp(x) = 2^(n - 1) * 2 exp(r) with |r| <= ln(2) / 2. At the lower bound n = -126, for which the first factor is 0.
Term Exp(Term x) {
  // Adding this rounds to a whole number, and leaves in the low bits the biased exponent of 2^(n - 1).
  constexpr float kShifter = 0x1.8p23F + 126;
  x = Clamp(x, -87.5F, 89);
  const Term shifted = MulAdd(x, std::numbers::log2e_v<float>, kShifter);
  const Term n = shifted - kShifter;
  // ln(2) in two parts, of which the first multiplies exactly.
  const Term r = MulAdd(n, 2.12194440e-4F, MulAdd(n, -0.693359375F, x));
  const Term twice = Polynomial(r, {2, 2, 1, 1.0F / 3, 1.0F / 12, 1.0F / 60, 1.0F / 360});
  return twice * Apply(Opcode::kShiftIntoExponent, {shifted});
}

Term Tanh(Term x) {
  const Term large = 2 / (Exp(x * -2) + 1) - 1;
  // The Taylor series serves where the difference above would cancel.
  const Term small = x * Polynomial(x * x, {1, -1.0F / 3, 2.0F / 15, -17.0F / 315});
  return Select(Abs(x) < 0.2F, small, large);
}

// factor * (1 - erf(scale * |x|)), by formula 7.1.26 of Abramowitz and Stegun.
Term ScaledErfc(Term x, float scale, float factor) {
  const Term gaussian = Exp(x * x * -(scale * scale));
  const Term t = 1 / MulAdd(Abs(x), 0.3275911F * scale, 1);
  return Polynomial(t, {0.254829592F * factor, -0.284496736F * factor, 1.421413741F * factor, -1.453152027F * factor,
                        1.061405429F * factor}) *
         t * gaussian;
}

Term Erf(Term x) {
  const Term magnitude = Abs(1 - ScaledErfc(x, 1, 1));
  return magnitude | (x & -0.0F);
}

Term GeluErf(Term x) {
  const Term tail = ScaledErfc(x, std::numbers::sqrt2_v<float> / 2, 0.5F);
  return x * Select(x < 0, tail, 1 - tail);
}

// (1 + tanh(u)) / 2 = 1 / (1 + exp(-2u)).
Term GeluTanh(Term x) { return x / (Exp(x * Polynomial(x * x, {-1.59576912F, -1.59576912F * 0.044715F})) + 1); }

std::optional<Term> Inline(Opcode opcode, Term x) {
  switch (opcode) {
    case Opcode::kExp:
      return Exp(x);
    case Opcode::kSigmoid:
      return 1 / (Exp(-x) + 1);
    case Opcode::kTanh:
      return Tanh(x);
    case Opcode::kErf:
      return Erf(x);
    case Opcode::kGeluErf:
      return GeluErf(x);
    case Opcode::kGeluTanh:
      return GeluTanh(x);
    default:
      return std::nullopt;
  }
}

}  // namespace

Program WithInlineMath(const Program& program) {
  Program inlined;
  std::vector<Term> terms;
  for (Instruction instruction : program.instructions) {
    const int first = instruction.arguments[0];
    const std::optional<Term> formula =
        first == Instruction::kNone ? std::nullopt : Inline(instruction.opcode, terms[first]);
    for (int& argument : instruction.arguments) {
      if (argument != Instruction::kNone) argument = terms[argument].PositionIn(inlined);
    }
    terms.push_back(formula ? *formula : Term(inlined, instruction));
  }
  for (const int output : program.outputs) inlined.outputs.push_back(terms[output].PositionIn(inlined));
  return inlined;
}

}  // namespace graphopt::onednn
