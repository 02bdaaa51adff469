#include "backends/onednn/claims.h"

namespace graphopt::onednn {

std::pair<Claims::Claim, int64_t> Claims::Unpacked(uint64_t state) const {
  const auto next = static_cast<uint32_t>(state >> 32U), period = static_cast<uint32_t>(tasks_ + 1);
  return {{next % period, next / period}, static_cast<uint32_t>(state)};
}

// The owner enters a pass only after the one before, and the exchange shows what it wrote there to whoever takes a
// task.
std::optional<Claims::Claim> Claims::First(int share) {
  std::atomic<uint64_t>& state = runs_[share].state;
  for (uint64_t seen = state.load(std::memory_order_relaxed);;) {
    auto [claim, end] = Unpacked(seen);
    if (claim.task == end) claim = {Begin(share), claim.pass + 1};
    if (claim.task == end || claim.pass == passes_) return std::nullopt;
    if (state.compare_exchange_weak(seen, Packed(claim.pass * (tasks_ + 1) + claim.task + 1, end),
                                    std::memory_order_acq_rel))
      return claim;
  }
}

std::optional<Claims::Claim> Claims::Last(int share) {
  std::atomic<uint64_t>& state = runs_[share].state;
  for (uint64_t seen = state.load(std::memory_order_relaxed);;) {
    const auto [next, end] = Unpacked(seen);
    if (next.task == end) return std::nullopt;
    if (state.compare_exchange_weak(seen, seen - 1, std::memory_order_acq_rel)) return Claim{end - 1, next.pass};
  }
}

}  // namespace graphopt::onednn
