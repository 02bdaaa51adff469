// The memory of one run. It grows to the largest plan that it serves.
#pragma once

#include <vector>

#include "graphopt/ir/tensor.h"
#include "graphopt/lowering/device.h"

namespace graphopt {

// A number that no other call gives, and never 0. It tells a plan whether memory is the same as in its last run.
uint64_t NewGeneration();

class Arena {
 public:
  // Afterwards host() has `host_bytes`, and each block its size. `device` may be null if there are no blocks.
  absl::Status Reserve(int64_t host_bytes, const Device* device, const Sizes& block_bytes);
  // The same for the word in which a device's kernels report a fault. It starts as 0.
  absl::Status ReserveFault(const Device& device);
  absl::Status ClearFault(const Device& device);

  char* host() { return static_cast<char*>(host_.mutable_data()); }
  void* block(size_t index) { return blocks_[index].buffer.get(); }
  void* fault() { return fault_.get(); }
  // Changes whenever one of the above does.
  uint64_t generation() const { return generation_; }

 private:
  struct Block {
    Device::Buffer buffer;
    int64_t bytes = 0;
  };

  Tensor host_;
  std::vector<Block> blocks_;
  Device::Buffer fault_;
  uint64_t generation_ = 0;
};

}  // namespace graphopt
