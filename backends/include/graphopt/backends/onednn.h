// The fast CPU backend.
#pragma once

#include <memory>

#include "graphopt/lowering/backend.h"

namespace graphopt {

enum class Precision : uint8_t {
  kFloat32,
  // Large products and convolutions round their factors to bfloat16, and add in float32. On a CPU without instructions
  // for that, it is kFloat32.
  kBfloat16,
  // The same rounding on any CPU, to see what it does to a model. It is slower than kFloat32.
  kEmulatedBfloat16,
};

// Whether this CPU has the instructions for Precision::kBfloat16.
bool CpuHasBfloat16();

struct OnednnOptions {
  // How many threads one run uses; 0 for one on each core that this process may use.
  int threads = 0;
  Precision precision = Precision::kFloat32;
};

std::shared_ptr<const Backend> OnednnBackend(const OnednnOptions& options = {});

}  // namespace graphopt
