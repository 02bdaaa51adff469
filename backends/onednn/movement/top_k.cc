// TopK of floats.
#include "ir/ops/movement/top_k.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"
#include "ir/ops/common/along_axis.h"

namespace graphopt::onednn {
namespace {

// An integer in the order of the floats, in which the two zeros are equal, and so are all NaNs, as the largest.
uint32_t RankOfFloat(float value) {
  constexpr uint32_t kSign = 1U << 31U;
  if (std::isnan(value)) return UINT32_MAX;
  const auto bits = std::bit_cast<uint32_t>(value);
  return bits >= kSign ? kSign - (bits - kSign) : kSign + bits;
}

absl::Status SupportsTopK(const Node& node) {
  if (node.operand(0)->type().dtype != DType::kFloat32) return Unsupported("there is a kernel only for floats");
  const bool fits = node.operand(0)->type().dim(node.As<ops::TopK>()->axis).AtMost(UINT32_MAX) != Answer::kNo;
  return fits && node.num_results() == 2 ? absl::OkStatus() : Unsupported("its axis is too long, or a result absent");
}

// A key is an element's rank and then its position, so the least keys are the answer, in order. Keys that beat the
// k-th best so far are collected, and cut down to k whenever there are many.
Kernel CompileTopK(const Node& node, const CompileContext& context) {
  const ops::TopK& op = *node.As<ops::TopK>();
  const AroundAxis from(SizesOf(node.operand(0)), op.axis), to(SizesOf(node.result()), op.axis);
  const int64_t k = to.length, capacity = 2 * k + 64;
  const int threads = ThreadsFor(4 * CountOf(node.operand(0)) * int64_t{sizeof(float)}, context.threads);
  const auto run = [=, flip = op.largest ? UINT32_MAX : 0](const Buffers& buffers) {
    ParallelFor(threads, from.outer * from.inner, [&](int64_t begin, int64_t end, int thread) {
      uint64_t* const keys = static_cast<uint64_t*>(buffers.scratch) + thread * capacity;
      for (int64_t line = begin; line < end; ++line) {
        const float* x = buffers.operand(0) + from.Offset(line / from.inner, 0, line % from.inner);
        int64_t count = 0;
        uint64_t bar = UINT64_MAX;
        const auto cut = [&] {
          std::nth_element(keys, keys + k - 1, keys + std::exchange(count, k));
          bar = keys[k - 1];
        };
        for (int64_t i = 0; i < from.length; ++i) {
          const uint64_t key = uint64_t{RankOfFloat(x[i * from.inner]) ^ flip} << 32U | static_cast<uint64_t>(i);
          if (key > bar) continue;
          keys[count++] = key;
          if (count == capacity) cut();
        }
        cut();
        std::sort(keys, keys + k);
        for (int64_t i = 0; i < k; ++i) {
          const int64_t at = to.Offset(line / to.inner, i, line % to.inner), index = static_cast<uint32_t>(keys[i]);
          buffers.result()[at] = x[index * from.inner];
          buffers.result<int64_t>(1)[at] = index;
        }
      }
    });
    return absl::OkStatus();
  };
  return {.implementation = "top-k",
          .run = run,
          .scratch_bytes = threads * capacity * int64_t{sizeof(uint64_t)},
          .unread = {1}};
}

}  // namespace

KernelFamily TopKKernels() { return {{Ops<ops::TopK>(), SupportsTopK, nullptr, CompileTopK}}; }

}  // namespace graphopt::onednn
