#include "lowering/symbolic/blocks.h"

#include <algorithm>

#include "ir/eval/work.h"
#include "ir/support/pages.h"

namespace graphopt {
namespace {

constexpr int64_t kSmallestBlock = 4096;
// A small value that stays for long must not take up a large block.
constexpr int64_t kMostWaste = 8;

constexpr int64_t kMostSpare = int64_t{64} << 20U;

}  // namespace

void Blocks::FreeAll() {
  for (Block& block : blocks_) block.busy_until = -1;
}

absl::StatusOr<Block*> Blocks::Take(int64_t bytes, int now, int busy_until) {
  bytes = std::max(bytes, kSmallestBlock);
  Block* fitting = nullptr;
  Block* smaller = nullptr;
  for (Block& block : blocks_) {
    if (block.busy_until >= now) continue;
    if (block.bytes < bytes) {
      if (!smaller || block.bytes > smaller->bytes) smaller = &block;
    } else if (!fitting || block.bytes < fitting->bytes) {
      fitting = &block;
    }
  }
  if (!fitting || (busy_until > now + kMostWaste && fitting->bytes / kMostWaste > bytes)) {
    fitting = smaller ? smaller : &blocks_.emplace_back();
    ABSL_RETURN_IF_ERROR(Grow(*fitting, bytes));
  }
  fitting->busy_until = busy_until;
  return fitting;
}

absl::Status Blocks::Grow(Block& block, int64_t bytes) {
  if (!device_)
    ABSL_RETURN_IF_ERROR(
        CheckMemory("a run", static_cast<double>(total_bytes_ - block.bytes) + static_cast<double>(bytes), *limits_));
  if (bytes > block.capacity) {
    ++generation_;
    total_bytes_ -= std::exchange(block, {}).bytes;
    if (device_) {
      ABSL_ASSIGN_OR_RETURN(block.memory, device_->Allocate(bytes));
      block.capacity = bytes;
    } else {
      // Sizes often creep up, and new pages are slow to come by.
      const auto memory =
          std::make_shared<Tensor>(AllocateAligned(DType::kUint8, {bytes + std::min(2 * bytes, kMostSpare)}));
      block.memory = std::shared_ptr<void>(memory, memory->mutable_data());
      block.capacity = memory->num_bytes();
    }
  }
  total_bytes_ += bytes - std::exchange(block.bytes, bytes);
  return absl::OkStatus();
}

}  // namespace graphopt
