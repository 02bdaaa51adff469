// A scalar program is an elementwise computation as straight-line code on one element. This is its form, and the
// notation for writing one.
#pragma once

#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "ir/support/hash_map.h"
#include "lowering/scalar/opcode.h"

namespace graphopt::scalar {

// Its value is known by its position in the program.
struct Instruction {
  static constexpr int kNone = -1;

  Opcode opcode;
  std::array<int, 3> arguments = {kNone, kNone, kNone};
  // The bits of a kConstant, or the number of a kInput.
  uint32_t immediate = 0;
  const LibraryFunction* function = nullptr;

  bool operator==(const Instruction&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const Instruction& instruction) {
    return H::combine(std::move(state), instruction.opcode, instruction.arguments, instruction.immediate);
  }
};

struct Program {
  std::vector<Instruction> instructions;
  std::vector<int> outputs;
  // Of the instructions that terms have appended.
  HashMap<Instruction, int> positions;
};

// The same outputs without the instructions that they do not need.
Program WithoutDeadCode(const Program& program);

// The bounds of a program that does nothing but clip its one input. An infinite one clips nothing.
struct Bounds {
  float low = -HUGE_VALF;
  float high = HUGE_VALF;
};
std::optional<Bounds> AsBounds(const Program& program);

// Places for values, each of which is used again once its value is dead, even by the instruction that reads it last.
struct Slots {
  // Instruction::kNone for a value that needs none.
  std::vector<int> of_value;
  int count = 0;
};
Slots AssignSlots(const Program& program, const std::vector<bool>& needs_slot);

// A value of a program that is being written, or a literal. Operations on terms append to the program, so one of their
// arguments must have one.
class Term {
 public:
  Term(float literal) : literal_(literal) {}  // NOLINT(google-explicit-constructor): formulas mix terms and numbers.
  // Finds or appends the instruction.
  Term(Program& program, const Instruction& instruction);
  static Term Constant(Program& program, float value);
  static Term Input(Program& program, uint32_t index) {
    return {program, {.opcode = Opcode::kInput, .immediate = index}};
  }

  Program* program() const { return program_; }
  // Appends a literal.
  int PositionIn(Program& program) const;
  std::optional<float> constant() const;

 private:
  Program* program_ = nullptr;
  int position_ = Instruction::kNone;
  float literal_ = 0;
};

Term Apply(Opcode opcode, std::initializer_list<Term> arguments, const LibraryFunction* function = nullptr);

inline Term operator+(Term a, Term b) { return Apply(Opcode::kAdd, {a, b}); }
inline Term operator-(Term a, Term b) { return Apply(Opcode::kSub, {a, b}); }
inline Term operator*(Term a, Term b) { return b.constant() == 1 && a.program() ? a : Apply(Opcode::kMul, {a, b}); }
inline Term operator/(Term a, Term b) { return b.constant() == 1 && a.program() ? a : Apply(Opcode::kDiv, {a, b}); }
inline Term operator<(Term a, Term b) { return Apply(Opcode::kLess, {a, b}); }
inline Term operator<=(Term a, Term b) { return Apply(Opcode::kLessOrEqual, {a, b}); }
inline Term operator>(Term a, Term b) { return b < a; }
inline Term operator>=(Term a, Term b) { return b <= a; }
inline Term operator&(Term a, Term b) { return Apply(Opcode::kAnd, {a, b}); }
inline Term operator|(Term a, Term b) { return Apply(Opcode::kOr, {a, b}); }
inline Term operator^(Term a, Term b) { return Apply(Opcode::kXor, {a, b}); }
inline Term operator-(Term x) { return x ^ -0.0F; }
// The float whose bits are that truth value.
float Truth(bool value);
inline Term operator!(Term x) { return x ^ Truth(true); }

inline Term Equal(Term a, Term b) { return Apply(Opcode::kEqual, {a, b}); }
inline Term Select(Term condition, Term yes, Term no) { return Apply(Opcode::kSelect, {condition, yes, no}); }
inline Term MulAdd(Term a, Term b, Term c) { return Apply(Opcode::kMulAdd, {a, b, c}); }
inline Term Abs(Term x) { return Apply(Opcode::kAndNot, {-0.0F, x}); }
// These keep a NaN in x.
inline Term AtLeast(Term x, Term low) { return Apply(Opcode::kMax, {low, x}); }
inline Term AtMost(Term x, Term high) { return Apply(Opcode::kMin, {high, x}); }
inline Term Clamp(Term x, Term low, Term high) { return AtMost(AtLeast(x, low), high); }
inline Term Exp(Term x) { return Apply(Opcode::kExp, {x}); }
// The coefficients start with the constant one.
Term Polynomial(Term x, std::initializer_list<float> coefficients);

// The function of this name in <cmath>, as a kCall.
#define GRAPHOPT_CALL(name, x)                                                                            \
  [](Term term) {                                                                                         \
    static constexpr LibraryFunction kFunction{#name, [](float a, float /*b*/) { return std::name(a); }}; \
    return Apply(Opcode::kCall, {term, term}, &kFunction);                                                \
  }(x)
Term Power(Term base, Term exponent);

}  // namespace graphopt::scalar
