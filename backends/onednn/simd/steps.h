// Interprets an elementwise program on vectors: one step at a time, over a chunk that stays in the first-level cache.
#pragma once

#include <cstdint>

#include "lowering/scalar/opcode.h"

namespace graphopt::onednn::simd {

using scalar::Opcode;
using ScalarFunction = float (*)(float, float);

// The floats that one slot of scratch memory holds.
inline constexpr int64_t kChunk = 512;

// Where a step finds or leaves its values.
struct Place {
  enum class Kind : uint8_t { kSlot, kInput, kUniformInput, kConstant, kOutput };
  Kind kind = Kind::kConstant;
  int index = 0;
  float constant = 0;
};

struct Step {
  Opcode opcode;
  Place result;
  Place arguments[3];
  ScalarFunction function = nullptr;
};

struct StepMemory {
  const void* const* inputs;
  void* const* outputs;
  float* slots;
};

void RunSteps(const Step* steps, int64_t num_steps, const StepMemory& memory, int64_t count);

}  // namespace graphopt::onednn::simd
