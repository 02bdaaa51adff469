// The instruction sets that elementwise programs are compiled for.
#pragma once

#include <cstdint>

namespace graphopt::onednn {

// In ascending order: a CPU that has one set also has the earlier ones.
enum class InstructionSet : uint8_t { kPortable, kAvx2, kAvx512 };

// The best that this CPU has and that ONEDNN_MAX_CPU_ISA allows.
InstructionSet BestInstructionSet();

}  // namespace graphopt::onednn
