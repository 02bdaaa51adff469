#include "lowering/scalar/program.h"

#include <algorithm>
#include <bit>

namespace graphopt::scalar {
namespace {

constexpr int kNone = Instruction::kNone;

// For each value, the last live instruction that reads it; the program's length for an output, and kNone if it is dead.
std::vector<int> LastUses(const Program& program) {
  const int size = static_cast<int>(program.instructions.size());
  std::vector<int> last_uses(size, kNone);
  for (const int output : program.outputs) last_uses[output] = size;
  for (int position = size - 1; position >= 0; --position) {
    if (last_uses[position] == kNone) continue;
    for (const int argument : program.instructions[position].arguments) {
      if (argument != kNone) last_uses[argument] = std::max(last_uses[argument], position);
    }
  }
  return last_uses;
}

}  // namespace

Program WithoutDeadCode(const Program& program) {
  const std::vector<int> last_uses = LastUses(program);
  std::vector<int> moved(last_uses.size());
  Program live;
  for (size_t position = 0; position < last_uses.size(); ++position) {
    if (last_uses[position] == kNone) continue;
    moved[position] = static_cast<int>(live.instructions.size());
    for (int& argument : live.instructions.emplace_back(program.instructions[position]).arguments) {
      if (argument != kNone) argument = moved[argument];
    }
  }
  for (const int output : program.outputs) live.outputs.push_back(moved[output]);
  return live;
}

std::optional<Bounds> AsBounds(const Program& program) {
  Bounds bounds;
  const Instruction* at = &program.instructions[program.outputs.front()];
  for (const auto& [opcode, bound] : {std::pair(Opcode::kMin, &bounds.high), std::pair(Opcode::kMax, &bounds.low)}) {
    if (at->opcode != opcode || program.instructions[at->arguments[0]].opcode != Opcode::kConstant) continue;
    *bound = std::bit_cast<float>(program.instructions[at->arguments[0]].immediate);
    at = &program.instructions[at->arguments[1]];
  }
  return at->opcode == Opcode::kInput ? std::optional(bounds) : std::nullopt;
}

Slots AssignSlots(const Program& program, const std::vector<bool>& needs_slot) {
  const std::vector<int> last_uses = LastUses(program);
  Slots slots{std::vector<int>(last_uses.size(), kNone)};
  std::vector<int> busy_until;
  for (int position = 0; position < std::ssize(last_uses); ++position) {
    if (!needs_slot[position]) continue;
    // The slot that was freed last spares an instruction that overwrites an argument a copy.
    auto slot = std::ranges::find(busy_until, position);
    if (slot == busy_until.end()) slot = std::ranges::find_if(busy_until, [&](int end) { return end < position; });
    if (slot == busy_until.end()) slot = busy_until.insert(slot, 0);
    *slot = last_uses[position];
    slots.of_value[position] = static_cast<int>(slot - busy_until.begin());
  }
  slots.count = static_cast<int>(busy_until.size());
  return slots;
}

Term::Term(Program& program, const Instruction& instruction) : program_(&program) {
  const auto [found, is_new] = program.positions.try_emplace(instruction, program.instructions.size());
  if (is_new) program.instructions.push_back(instruction);
  position_ = found->second;
}

Term Term::Constant(Program& program, float value) {
  return {program, {.opcode = Opcode::kConstant, .immediate = std::bit_cast<uint32_t>(value)}};
}

int Term::PositionIn(Program& program) const { return program_ ? position_ : Constant(program, literal_).position_; }

std::optional<float> Term::constant() const {
  if (!program_) return literal_;
  const Instruction& instruction = program_->instructions[position_];
  if (instruction.opcode != Opcode::kConstant) return std::nullopt;
  return std::bit_cast<float>(instruction.immediate);
}

Term Apply(Opcode opcode, std::initializer_list<Term> arguments, const LibraryFunction* function) {
  Program& program = *std::ranges::find_if(arguments, &Term::program)->program();
  Instruction instruction{.opcode = opcode, .function = function};
  std::ranges::transform(arguments, instruction.arguments.begin(),
                         [&](const Term& argument) { return argument.PositionIn(program); });
  return {program, instruction};
}

Term Polynomial(Term x, std::initializer_list<float> coefficients) {
  auto coefficient = std::rbegin(coefficients);
  Term value = *coefficient;
  while (++coefficient != std::rend(coefficients)) value = MulAdd(value, x, *coefficient);
  return value;
}

Term Power(Term base, Term exponent) {
  static constexpr LibraryFunction kPow{"pow", [](float a, float b) { return std::pow(a, b); }, true};
  return Apply(Opcode::kCall, {base, exponent}, &kPow);
}

float Truth(bool value) { return std::bit_cast<float>(value ? ~uint32_t{0} : uint32_t{0}); }

}  // namespace graphopt::scalar
