#include "backends/onednn/elementwise/computation.h"

#include <bit>
#include <optional>

#include "backends/onednn/simd/steps.h"

namespace graphopt::onednn {
namespace {

using scalar::Instruction, scalar::Opcode, scalar::Program, scalar::Slots;
using simd::Place;
using Kind = Place::Kind;

// The places of all values that need no slot. A result is computed where it belongs, except that output 0 may be the
// memory of an input, and so must be the last thing written.
std::vector<std::optional<Place>> FixedPlaces(const Program& program, const std::vector<bool>& is_uniform) {
  std::vector<std::optional<Place>> places;
  for (const Instruction& instruction : program.instructions) {
    std::optional<Place>& place = places.emplace_back();
    const auto input = static_cast<int>(instruction.immediate);
    if (instruction.opcode == Opcode::kInput) place = {is_uniform[input] ? Kind::kUniformInput : Kind::kInput, input};
    if (instruction.opcode == Opcode::kConstant)
      place = {Kind::kConstant, 0, std::bit_cast<float>(instruction.immediate)};
  }
  bool copies_input = false;
  for (int output = static_cast<int>(program.outputs.size()) - 1; output >= 0; --output) {
    std::optional<Place>& place = places[program.outputs[output]];
    copies_input |= place.has_value();
    if (!place && (output > 0 || (!copies_input && &place == &places.back()))) place = {Kind::kOutput, output};
  }
  return places;
}

}  // namespace

Computation PortableComputation(const Program& program, const std::vector<bool>& is_uniform) {
  const std::vector<std::optional<Place>> fixed = FixedPlaces(program, is_uniform);
  std::vector<bool> needs_slot(fixed.size());
  for (size_t value = 0; value < fixed.size(); ++value) needs_slot[value] = !fixed[value];
  const Slots slots = AssignSlots(program, needs_slot);
  const auto place_of = [&](int value) {
    return value == Instruction::kNone ? Place{} : fixed[value].value_or(Place{Kind::kSlot, slots.of_value[value]});
  };

  std::vector<simd::Step> steps;
  for (int value = 0; value < std::ssize(fixed); ++value) {
    const auto& [opcode, arguments, immediate, function] = program.instructions[value];
    if (opcode == Opcode::kInput || opcode == Opcode::kConstant) continue;
    steps.push_back({opcode,
                     place_of(value),
                     {place_of(arguments[0]), place_of(arguments[1]), place_of(arguments[2])},
                     function ? function->call : nullptr});
  }
  for (int output = static_cast<int>(program.outputs.size()) - 1; output >= 0; --output) {
    const Place place = place_of(program.outputs[output]);
    if (place.kind != Kind::kOutput || place.index != output)
      steps.push_back({Opcode::kCopy, {Kind::kOutput, output}, {place}});
  }
  const auto run = [steps](const void* const* inputs, void* const* outputs, int64_t count, void* scratch) {
    simd::RunSteps(steps.data(), std::ssize(steps), {inputs, outputs, static_cast<float*>(scratch)}, count);
  };
  return {"elementwise:portable", run, slots.count * simd::kChunk * int64_t{sizeof(float)}};
}

Computation FastestComputation(const Program& program, const std::vector<bool>& is_uniform, InstructionSet set,
                               JitOptions options) {
  std::optional<JitCode> code = GenerateCode(program, is_uniform, set, options);
  if (!code) return PortableComputation(program, is_uniform);
  return {set == InstructionSet::kAvx512 ? "elementwise:jit:avx512" : "elementwise:jit:avx2",
          [code = *std::move(code)](const void* const* inputs, void* const* outputs, int64_t count, void* /*scratch*/) {
            code.function(inputs, outputs, count, 1, 0);
          }};
}

}  // namespace graphopt::onednn
