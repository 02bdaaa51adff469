// Where values lie: places in the arena, and layouts.
#include <algorithm>
#include <numeric>
#include <random>

#include "graphopt/lowering/layouts.h"
#include "lowering/layout/reordering.h"
#include "lowering/runtime/memory_plan.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

TEST_CASE("buffers that live together do not overlap, and the arena stays near their peak", "[memory]") {
  constexpr int kRounds = 200;
  double total_ratio = 0;
  for (int seed = 0; seed < kRounds; ++seed) {
    INFO("seed " << seed);
    std::mt19937 random(seed);
    // As in a network, most values die soon and a few skip far ahead.
    std::vector<Lifetime> buffers;
    for (int step = 0; step < 40; ++step) {
      const auto life = static_cast<int>(random() % 8 == 0 ? random() % 30 : random() % 3);
      buffers.push_back({static_cast<int64_t>(1 + random() % (1000U << random() % 6)), step, step + life});
    }
    const MemoryPlan plan = PlanMemory(buffers);
    int faults = 0;
    int64_t peak = 0;
    for (size_t i = 0; i < buffers.size(); ++i) {
      const int64_t end = plan.offsets[i] + buffers[i].bytes;
      faults += plan.offsets[i] < 0 || plan.offsets[i] % kBufferAlignment != 0 || end > plan.arena_bytes;
      int64_t live = 0;
      for (size_t j = 0; j <= i; ++j) {
        if (buffers[j].last < buffers[i].first) continue;
        live += (buffers[j].bytes + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
        faults += j != i && plan.offsets[j] < end && plan.offsets[i] < plan.offsets[j] + buffers[j].bytes;
      }
      peak = std::max(peak, live);
    }
    REQUIRE(faults == 0);
    REQUIRE(plan.peak_live_bytes == peak);
    REQUIRE(2 * plan.arena_bytes <= 3 * peak);
    total_ratio += static_cast<double>(plan.arena_bytes) / static_cast<double>(peak);
  }
  CHECK(total_ratio / kRounds < 1.03);
}

TEST_CASE("thousands of buffers that live together do not overlap either", "[memory]") {
  constexpr int kCount = 12'000;
  constexpr int kLife = 3000;
  std::vector<Lifetime> buffers(kCount);
  for (int step = 0; step < kCount; ++step) buffers[step] = {64 * (1 + step % 7), step, step + kLife - step % 3};
  const MemoryPlan plan = PlanMemory(buffers);
  const BlockPlan blocks = PlanBlocks(buffers);
  std::vector<int> taken_until(plan.arena_bytes / 64, -1), block_taken_until(blocks.block_bytes.size(), -1);
  int faults = 0;
  for (int i = 0; i < kCount; ++i) {
    const auto [bytes, first, last] = buffers[i];
    for (int64_t at = 0; at < bytes; at += 64)
      faults += std::exchange(taken_until.at((plan.offsets[i] + at) / 64), last) >= first;
    faults += std::exchange(block_taken_until.at(blocks.blocks[i]), last) >= first;
    faults += blocks.block_bytes[blocks.blocks[i]] < bytes;
  }
  CHECK(faults == 0);
  CHECK(2 * plan.arena_bytes < 3 * plan.peak_live_bytes);
}

TEST_CASE("a reshape in its layouts moves no element", "[layouts]") {
  for (int seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    const auto factorize = [&] {
      Sizes sizes(1 + random() % 5, 1);
      for (const int64_t prime : {2, 2, 3, 5}) sizes[random() % sizes.size()] *= prime;
      return sizes;
    };
    const Sizes from = factorize(), to = factorize();
    Sizes order(from.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    INFO(ToString(from) << " in " << ToString(order) << " to " << ToString(to));
    const auto [operand, result] = LayoutsOfReshape(ToDims(from), LayoutOf(order), ToDims(to));
    Sizes numbers(60);
    std::iota(numbers.begin(), numbers.end(), 0);
    REQUIRE(Reordered(Tensor::Of(from, numbers), {}, LayoutOf(operand)).ToInts() ==
            Reordered(Tensor::Of(to, numbers), {}, LayoutOf(result)).ToInts());
  }
}

TEST_CASE("a reshape keeps the layout that it can", "[layouts]") {
  const ReshapeLayouts flat = LayoutsOfReshape({2, 3, 4, 5}, ChannelsLast(4), {2, 3, 20});
  CHECK(flat.operand == ChannelsLast(4));
  CHECK(flat.result == ChannelsLast(3));
}

}  // namespace
}  // namespace graphopt::testing
