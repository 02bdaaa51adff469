// Places buffers in one arena.
#pragma once

#include <cstdint>
#include <vector>

namespace graphopt {

// Offsets are multiples of this.
inline constexpr int64_t kBufferAlignment = 64;

struct Lifetime {
  int64_t bytes;
  // The steps during which it is needed, both included.
  int first;
  int last;
};

struct MemoryPlan {
  std::vector<int64_t> offsets;
  int64_t arena_bytes = 0;
  int64_t peak_live_bytes = 0;
};

// Buffers whose lifetimes meet do not overlap.
MemoryPlan PlanMemory(const std::vector<Lifetime>& buffers);

}  // namespace graphopt
