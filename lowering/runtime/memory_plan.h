// Places buffers in one arena, or in the blocks of a device.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/support/pages.h"

namespace graphopt {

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

struct BlockPlan {
  // For each buffer, a position in `block_bytes`.
  std::vector<int64_t> blocks;
  // Descending, which lets plans share blocks well, unless thousands of buffers are live at once.
  std::vector<int64_t> block_bytes;
  int64_t peak_live_bytes = 0;
};

// For memory that has no offsets: buffers whose lifetimes meet get different blocks.
BlockPlan PlanBlocks(const std::vector<Lifetime>& buffers);

}  // namespace graphopt
