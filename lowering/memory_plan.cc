#include "lowering/memory_plan.h"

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

}  // namespace

// No one order is always good, so the better of two is taken: the largest buffers first, and those of the most crowded
// steps first.
MemoryPlan PlanMemory(const std::vector<Lifetime>& buffers) {
  if (buffers.empty()) return {};
  const std::vector<int64_t> live = LiveBytes(buffers);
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
  BlockPlan plan{.blocks = std::vector<int64_t>(buffers.size()), .peak_live_bytes = std::ranges::max(live)};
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
