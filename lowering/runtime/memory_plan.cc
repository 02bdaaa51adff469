#include "lowering/runtime/memory_plan.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace graphopt {
namespace {

int64_t Aligned(int64_t bytes) { return (bytes + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment; }

// The buffers placed so far, in a segment tree over the steps, so that finding those which meet a lifetime takes time
// in proportion to their number.
class PlacedBuffers {
 public:
  explicit PlacedBuffers(int num_steps) : num_steps_(num_steps), covering_(2 * static_cast<size_t>(num_steps)) {}

  void Add(size_t buffer, const Lifetime& lifetime) {
    by_first_step_.emplace(lifetime.first, buffer);
    for (int low = lifetime.first + num_steps_, high = lifetime.last + 1 + num_steps_; low < high;
         low /= 2, high /= 2) {
      if (low % 2 == 1) covering_[low++].push_back(buffer);
      if (high % 2 == 1) covering_[--high].push_back(buffer);
    }
  }

  // Those that are live at its first step, and those that start later within it.
  std::vector<size_t> Meeting(const Lifetime& lifetime) const {
    std::vector<size_t> found;
    for (int at = lifetime.first + num_steps_; at > 0; at /= 2) {
      found.insert(found.end(), covering_[at].begin(), covering_[at].end());
    }
    const auto end = by_first_step_.upper_bound(lifetime.last);
    for (auto later = by_first_step_.upper_bound(lifetime.first); later != end; ++later) found.push_back(later->second);
    return found;
  }

 private:
  int num_steps_;
  std::vector<std::vector<size_t>> covering_;
  std::multimap<int, size_t> by_first_step_;
};

// Each buffer in turn takes the lowest place that is free throughout its lifetime.
MemoryPlan PlaceInOrder(const std::vector<Lifetime>& buffers, const std::vector<size_t>& order, int num_steps) {
  MemoryPlan plan{std::vector<int64_t>(buffers.size())};
  PlacedBuffers placed(num_steps);
  for (const size_t buffer : order) {
    std::vector<size_t> others = placed.Meeting(buffers[buffer]);
    std::ranges::sort(others, {}, [&](size_t other) { return plan.offsets[other]; });
    const int64_t bytes = Aligned(buffers[buffer].bytes);
    int64_t offset = 0;
    for (const size_t other : others) {
      if (plan.offsets[other] - offset >= bytes) break;
      offset = std::max(offset, plan.offsets[other] + Aligned(buffers[other].bytes));
    }
    plan.offsets[buffer] = offset;
    plan.arena_bytes = std::max(plan.arena_bytes, offset + bytes);
    placed.Add(buffer, buffers[buffer]);
  }
  return plan;
}

// At each step, and after the last.
std::vector<int64_t> LiveBytes(const std::vector<Lifetime>& buffers) {
  std::vector<int64_t> live(std::ranges::max(buffers, {}, &Lifetime::last).last + 2);
  for (const Lifetime& buffer : buffers) {
    live[buffer.first] += Aligned(buffer.bytes);
    live[buffer.last + 1] -= Aligned(buffer.bytes);
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  return live;
}

std::vector<size_t> LargestFirst(const std::vector<Lifetime>& buffers) {
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t buffer) { return buffers[buffer].bytes; });
  return order;
}

// The careful plans take time for each pair of buffers that meet. Whether there are too many such pairs.
bool IsCrowded(const std::vector<Lifetime>& buffers, size_t num_steps) {
  std::vector<int64_t> live(num_steps + 1);
  for (const Lifetime& buffer : buffers) ++live[buffer.first], --live[buffer.last + 1];
  std::partial_sum(live.begin(), live.end(), live.begin());
  int64_t pairs = 0;
  for (const Lifetime& buffer : buffers) pairs += live[buffer.first];
  return pairs > (int64_t{4} << 20U) + 32 * std::ssize(buffers);
}

// In the order of the steps, each buffer takes the smallest free block that holds it.
BlockPlan TakeTurns(const std::vector<Lifetime>& buffers) {
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t buffer) { return buffers[buffer].first; });
  BlockPlan plan{std::vector<int64_t>(buffers.size())};
  // Blocks by their last step, and by their size.
  std::multimap<int64_t, int64_t> busy, free;
  for (const size_t buffer : order) {
    for (; !busy.empty() && busy.begin()->first < buffers[buffer].first; busy.erase(busy.begin())) {
      free.emplace(plan.block_bytes[busy.begin()->second], busy.begin()->second);
    }
    const int64_t bytes = Aligned(buffers[buffer].bytes);
    if (const auto found = free.lower_bound(bytes); found != free.end()) {
      plan.blocks[buffer] = free.extract(found).mapped();
    } else {
      plan.blocks[buffer] = std::ssize(plan.block_bytes);
      plan.block_bytes.push_back(bytes);
    }
    busy.emplace(buffers[buffer].last, plan.blocks[buffer]);
  }
  return plan;
}

MemoryPlan EndToEnd(const BlockPlan& blocks, int64_t peak_live_bytes) {
  std::vector<int64_t> starts = {0};
  for (const int64_t bytes : blocks.block_bytes) starts.push_back(starts.back() + bytes);
  MemoryPlan plan{{}, starts.back(), peak_live_bytes};
  for (const int64_t block : blocks.blocks) plan.offsets.push_back(starts[block]);
  return plan;
}

}  // namespace

// No one order is always good, so the better of two is taken: the largest buffers first, and those of the most crowded
// steps first.
MemoryPlan PlanMemory(const std::vector<Lifetime>& buffers) {
  if (buffers.empty()) return {};
  const std::vector<int64_t> live = LiveBytes(buffers);
  if (IsCrowded(buffers, live.size())) return EndToEnd(TakeTurns(buffers), std::ranges::max(live));
  const int num_steps = static_cast<int>(live.size()) - 1;
  std::vector<size_t> order = LargestFirst(buffers);
  MemoryPlan by_size = PlaceInOrder(buffers, order, num_steps);
  std::ranges::stable_sort(order, std::greater(), [&](size_t buffer) {
    return std::max(live[buffers[buffer].first], live[buffers[buffer].last]);
  });
  MemoryPlan by_crowding = PlaceInOrder(buffers, order, num_steps);
  MemoryPlan& best = by_size.arena_bytes <= by_crowding.arena_bytes ? by_size : by_crowding;
  best.peak_live_bytes = std::ranges::max(live);
  return std::move(best);
}

// The largest buffers first, each in the smallest block that is free throughout its lifetime.
BlockPlan PlanBlocks(const std::vector<Lifetime>& buffers) {
  if (buffers.empty()) return {};
  const std::vector<int64_t> live = LiveBytes(buffers);
  const bool is_crowded = IsCrowded(buffers, live.size());
  BlockPlan plan = is_crowded ? TakeTurns(buffers) : BlockPlan{std::vector<int64_t>(buffers.size())};
  plan.peak_live_bytes = std::ranges::max(live);
  if (is_crowded) return plan;
  PlacedBuffers placed(static_cast<int>(live.size()) - 1);
  for (const size_t buffer : LargestFirst(buffers)) {
    std::set<int64_t> taken;
    for (const size_t other : placed.Meeting(buffers[buffer])) taken.insert(plan.blocks[other]);
    int64_t block = std::ssize(plan.block_bytes) - 1;
    while (taken.contains(block)) --block;
    if (block < 0) {
      block = std::ssize(plan.block_bytes);
      plan.block_bytes.push_back(Aligned(buffers[buffer].bytes));
    }
    plan.blocks[buffer] = block;
    placed.Add(buffer, buffers[buffer]);
  }
  return plan;
}

}  // namespace graphopt
