// Does to a model that was read what users do next.
#pragma once

#include <cstdint>

#include "graphopt/ir/model.h"

namespace graphopt::fuzz {

inline constexpr int kNumChoices = 6;

// Optimizes it, writes it and reads that back, and runs it on the CPU backend if it is small. `choice` picks one
// further use, such as gradients or another opset. Aborts on a finding.
void RunPipeline(const Model& model, uint64_t choice);

}  // namespace graphopt::fuzz
