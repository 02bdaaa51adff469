// The memory of a run whose sizes are only known step by step.
#pragma once

#include <deque>

#include "graphopt/ir/limits.h"
#include "graphopt/ir/tensor.h"
#include "graphopt/lowering/device.h"

namespace graphopt {

struct Block {
  // Its get() is an address, or a device's handle.
  std::shared_ptr<void> memory;
  // The most that it has held, and what it could. Pages that are never touched cost nothing.
  int64_t bytes = 0;
  int64_t capacity = 0;
  // The last step that needs what it holds.
  int busy_until = -1;
};

// Blocks take turns holding values. They stay from run to run, and grow to the largest sizes that they have served.
class Blocks {
 public:
  // `device` is null for the host.
  Blocks(const Device* device, const ModelLimits& limits) : device_(device), limits_(&limits) {}

  void FreeAll();
  // One that is free at step `now`. `bytes` is positive.
  absl::StatusOr<Block*> Take(int64_t bytes, int now, int busy_until);
  // Changes whenever the memory of a block does.
  uint64_t generation() const { return generation_; }
  int64_t total_bytes() const { return total_bytes_; }

 private:
  absl::Status Grow(Block& block, int64_t bytes);

  const Device* device_;
  const ModelLimits* limits_;
  std::deque<Block> blocks_;
  int64_t total_bytes_ = 0;
  uint64_t generation_ = 0;
};

}  // namespace graphopt
