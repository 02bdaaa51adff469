// Compiles a scalar program to one loop of x86-64 machine code, with all its values in registers.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "backends/onednn/elementwise/instruction_set.h"
#include "lowering/scalar/program.h"

namespace graphopt::onednn {

struct JitOptions {
  // How many vectors the loop works on at once, if the registers allow.
  int most_vectors = 4;
  // For long runs of inputs that no cache holds.
  bool fetches_ahead = false;
};

struct JitCode {
  // Computes `count` floats in each of at least one row. Rows start `stride` floats apart, in all but uniform inputs.
  using Function = void (*)(const void* const* inputs, void* const* outputs, int64_t count, int64_t rows,
                            int64_t stride);

  std::shared_ptr<void> memory;
  Function function;
};

// Nothing for kPortable, for a program with a rare operation or more live values than registers, and where the system
// gives no executable memory.
std::optional<JitCode> GenerateCode(const scalar::Program& program, const std::vector<bool>& is_uniform,
                                    InstructionSet set, JitOptions options = {});

}  // namespace graphopt::onednn
