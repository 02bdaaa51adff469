// KeyedDropout in any layout. Each element's bits follow from its row-major position.
#include "backends/onednn/training/dropout.h"

#include <ranges>

#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"
#include "ir/ops/common/strided.h"

namespace graphopt::onednn {
namespace {

struct Loop {
  int64_t count;
  // In row-major positions.
  int64_t step;
};

// Those that go through memory in order, innermost first.
std::vector<Loop> LoopsOf(const Value* value) {
  const Sizes sizes = SizesOf(value), steps = RowMajorStrides(sizes), order = AxisOrder(*value);
  std::vector<Loop> loops;
  for (const int64_t axis : std::views::reverse(order)) {
    if (sizes[axis] == 1) continue;
    if (!loops.empty() && loops.back().count * loops.back().step == steps[axis]) {
      loops.back().count *= sizes[axis];
    } else {
      loops.push_back({sizes[axis], steps[axis]});
    }
  }
  if (loops.empty()) loops.push_back({1, 1});
  return loops;
}

absl::StatusOr<Kernel> CompileDropout(const Node& node, const CompileContext& context) {
  const ops::KeyedDropout op = *node.As<ops::KeyedDropout>();
  const std::vector<Loop> loops = LoopsOf(node.result());
  const int64_t count = CountOf(node.result());
  const int threads = ThreadsFor(2 * count * int64_t{sizeof(float)}, context.threads);
  const size_t key_size = CountOf(node.operand(1));
  const auto run = [=](const Buffers& buffers) {
    const DropoutDraw draw = DrawOf(op, {buffers.operand<int64_t>(1), key_size});
    ParallelFor(threads, count, [&](int64_t begin, int64_t end, int) {
      for (int64_t at = begin, length = 0; at < end; at += length) {
        int64_t position = 0, rest = at;
        for (const Loop& loop : loops) position += rest % loop.count * loop.step, rest /= loop.count;
        length = std::min(end - at, loops[0].count - at % loops[0].count);
        DropRun(draw, buffers.operand(0) + at, length, position, loops[0].step, buffers.result() + at);
      }
    });
    return absl::OkStatus();
  };
  return Kernel{.implementation = "dropout", .run = run, .may_overwrite = {0}};
}

}  // namespace

KernelFamily DropoutKernels() { return {{Ops<ops::KeyedDropout>(), NeedsFloat, LikeFirstOperand, CompileDropout}}; }

}  // namespace graphopt::onednn
