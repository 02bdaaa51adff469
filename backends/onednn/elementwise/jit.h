// Compiles an elementwise program to one loop of x86-64 machine code, with all its values in registers.
#pragma once

#include <optional>
#include <vector>

#include "backends/onednn/elementwise/instruction_set.h"
#include "backends/onednn/elementwise/program.h"
#include "backends/onednn/elementwise/sweep.h"

namespace graphopt::onednn {

// Nothing for kPortable, for a program with a rare operation or more live values than registers, and where the system
// gives no executable memory. `fetches_ahead` is for long runs of inputs that no cache holds.
std::optional<Computation> JitComputation(const Program& program, const std::vector<bool>& is_uniform,
                                          InstructionSet set, bool fetches_ahead = false);

}  // namespace graphopt::onednn
