// The instruction sets that elementwise programs are compiled for.
#pragma once

#include <cstdint>

namespace graphopt::onednn {

// In ascending order: a CPU that has one set also has the earlier ones.
enum class InstructionSet : uint8_t { kPortable, kAvx2, kAvx512 };

// The best that this CPU has and that ONEDNN_MAX_CPU_ISA allows.
InstructionSet BestInstructionSet();

// What there is for narrow products, on vectors of this many floats.
struct NarrowInstructions {
  // Sums of four products of bytes.
  bool vnni;
  // Sums of two products of bfloat16.
  bool bfloat16;
  // Products of whole tiles of either, which only oneDNN uses.
  bool amx;
};
NarrowInstructions NarrowInstructionsFor(int64_t lanes);

}  // namespace graphopt::onednn
