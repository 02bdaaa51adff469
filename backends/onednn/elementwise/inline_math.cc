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

// Adding this to a small float rounds it to an integer n, and leaves n + 126 in the low bits.
constexpr float kRounder = 0x1.8p23F + 126;

// 2^(n + fraction) = 2^(n - 1) * 2^(1 + fraction), for `rounded` = n + kRounder. The first factor is 0 at n = -126.
Term PowerOfTwo(Term rounded, Term fraction) {
  const Term twice = Polynomial(fraction, {2, 1.38629396F, 0.480444839F, 0.111014675F, 0.0193430408F, 0.00265294922F});
  return twice * Apply(Opcode::kShiftIntoExponent, {rounded});
}

Term Exp(Term x) {
  constexpr float kHigh = std::numbers::log2e_v<float>;
  // What a float misses of log2(e) would grow with x.
  constexpr auto kLow = static_cast<float>(std::numbers::log2e - kHigh);
  x = Clamp(x, -87.5F, 89);
  const Term rounded = MulAdd(x, kHigh, kRounder);
  return PowerOfTwo(rounded, MulAdd(x, kLow, MulAdd(x, kHigh, kRounder - rounded)));
}

Term Tanh(Term x) {
  const Term large = 2 / (Exp(x * -2) + 1) - 1;
  // The Taylor series serves where the difference above would cancel.
  const Term small = x * Polynomial(x * x, {1, -1.0F / 3, 2.0F / 15, -17.0F / 315});
  return Select(Abs(x) < 0.2F, small, large);
}

// By formula 7.1.26 of Abramowitz and Stegun.
Term Erf(Term x) {
  const Term gaussian = Exp(-(x * x));
  const Term t = 1 / MulAdd(Abs(x), 0.3275911F, 1);
  const Term series = Polynomial(t, {0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F});
  const Term magnitude = Abs(1 - series * t * gaussian);
  // Near 0 that difference cancels, so there it is Taylor's series.
  const Term small = x * Polynomial(x * x, {1.12837917F, -0.376126389F, 0.112837917F, -0.0268661706F, 0.00522397763F,
                                            -0.000854832702F});
  return Select(Abs(x) < 0.5F, small, magnitude | (x & -0.0F));
}

// The tail of the normal distribution beyond |x| is 2 to the power of a polynomial, and under 1e-9 past 6.
Term GeluErf(Term x) {
  const Term power = Polynomial(
      Abs(x), {-1, -1.15112768F, -0.459001825F, -0.0531052208F, 0.00788567935F, -0.000711013806F, 2.65736201e-05F});
  const Term rounded = power + kRounder;
  const Term near_tail = PowerOfTwo(rounded, power - (rounded - kRounder));
  const Term tail = near_tail & (Abs(x) < 6);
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
