// The approximations are those of simd/math-inl.h, so that a result hardly depends on which path computes it.
#include "backends/onednn/elementwise/inline_math.h"

#include <numbers>

namespace graphopt::onednn {
namespace {

using scalar::Instruction, scalar::Opcode, scalar::Program, scalar::Term;

// Adding this to a small float rounds it to an integer n, and leaves n + 126 in the low bits.
constexpr float kRounder = 0x1.8p23F + 126;

// 2^(n + fraction) = 2^(n - 1) * 2^(1 + fraction), for `rounded` = n + kRounder. The first factor is 0 at n = -126.
Term PowerOfTwo(Term rounded, Term fraction) {
  const Term twice = Polynomial(fraction, {2, 1.38629396F, 0.480444839F, 0.111014675F, 0.0193430408F, 0.00265294922F});
  return twice * Apply(Opcode::kShiftIntoExponent, {rounded});
}

Term InlineExp(Term x) {
  constexpr float kHigh = std::numbers::log2e_v<float>;
  // What a float misses of log2(e) would grow with x.
  constexpr auto kLow = static_cast<float>(std::numbers::log2e - kHigh);
  x = Clamp(x, -87.5F, 89);
  const Term rounded = MulAdd(x, kHigh, kRounder);
  return PowerOfTwo(rounded, MulAdd(x, kLow, MulAdd(x, kHigh, kRounder - rounded)));
}

Term Tanh(Term x) {
  const Term large = 2 / (InlineExp(x * -2) + 1) - 1;
  // The Taylor series serves where the difference above would cancel.
  const Term small = x * Polynomial(x * x, {1, -1.0F / 3, 2.0F / 15, -17.0F / 315});
  return Select(Abs(x) < 0.2F, small, large);
}

Term Exp2(Term x) {
  const Term rounded = x + kRounder;
  return PowerOfTwo(rounded, x - (rounded - kRounder));
}

std::optional<Term> Inline(Opcode opcode, Term x) {
  switch (opcode) {
    case Opcode::kExp:
      return InlineExp(x);
    case Opcode::kExp2:
      return Exp2(x);
    case Opcode::kTanh:
      return Tanh(x);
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
