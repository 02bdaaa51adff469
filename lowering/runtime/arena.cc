#include "lowering/runtime/arena.h"

#include <atomic>
#include <cstring>

#include "ir/support/pages.h"

namespace graphopt {

uint64_t NewGeneration() {
  static std::atomic<uint64_t> last;
  return ++last;
}

absl::Status Arena::Reserve(int64_t host_bytes, const Device* device, const Sizes& block_bytes) {
  if (!host_.identity() || host_.num_bytes() < host_bytes) {
    generation_ = NewGeneration();
    host_ = {};
    host_ = AllocateAligned(DType::kUint8, {host_bytes});
    // Touching the pages now keeps their faults out of the run.
    std::memset(host_.mutable_data(), 0, host_bytes);
  }
  if (blocks_.size() < block_bytes.size()) blocks_.resize(block_bytes.size());
  for (size_t i = 0; i < block_bytes.size(); ++i) {
    if (blocks_[i].bytes >= block_bytes[i]) continue;
    generation_ = NewGeneration();
    blocks_[i] = {};
    ABSL_ASSIGN_OR_RETURN(blocks_[i].buffer, device->Allocate(block_bytes[i]));
    blocks_[i].bytes = block_bytes[i];
  }
  return absl::OkStatus();
}

absl::Status Arena::ReserveFault(const Device& device) {
  if (fault_) return absl::OkStatus();
  generation_ = NewGeneration();
  ABSL_ASSIGN_OR_RETURN(fault_, device.Allocate(sizeof(int32_t)));
  return ClearFault(device);
}

absl::Status Arena::ClearFault(const Device& device) {
  static constexpr int32_t kNone = 0;
  return device.Upload(&kNone, fault_.get(), sizeof kNone);
}

}  // namespace graphopt
