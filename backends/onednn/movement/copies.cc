// Ops whose results are boxes of their operands' elements, of any type and in any layout.
#include <algorithm>

#include "backends/onednn/kernels.h"
#include "backends/onednn/movement/strided_copy.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/rows.h"
#include "graphopt/ir/ops/blocks.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "lowering/layout/op_layouts.h"

namespace graphopt::onednn {
namespace {

int64_t ElementBytes(const Node& node) { return ElementSize(node.result()->type().dtype); }

absl::StatusOr<Kernel> CompileMove(const Node& node, const CompileContext& context) {
  ABSL_ASSIGN_OR_RETURN(const StridedMove move, StridedMoveOf(node));
  const int64_t offset = move.offset * ElementBytes(node);
  if (move.is_view()) return Kernel{.implementation = "view", .view_offsets = {offset}};
  const StridedCopy copy(ElementBytes(node), move.sizes, move.from_strides, move.to_strides, context.threads);
  return Kernel{"copy", [copy, offset](const Buffers& buffers) {
                  copy(buffers.operand<char>(0) + offset, buffers.results[0]);
                  return absl::OkStatus();
                }};
}

// In memory, the whole is rows that each hold one run of every part.
absl::StatusOr<Kernel> CompileConcatOrSplit(const Node& node, const CompileContext& context) {
  const bool joins = node.Is<ops::Concat>();
  const Value* whole = joins ? node.result() : node.operand(0);
  const int64_t axis = joins ? node.As<ops::Concat>()->axis : node.As<ops::Split>()->axis;
  const int64_t step_bytes = Strides(*whole)[axis] * ElementBytes(node);
  const int64_t row_bytes = SizesOf(whole)[axis] * step_bytes;
  const int64_t rows = CountOf(whole) * ElementBytes(node) / row_bytes;
  Kernel kernel{"copy"};
  // The parts that are left to copy.
  struct Part {
    int index;
    int64_t offset;
    int64_t bytes;
  };
  std::vector<Part> parts;
  const Values values = joins ? node.CopyOperands() : node.results();
  Sizes offsets;
  for (int64_t index = 0, offset = 0; index < std::ssize(values); ++index) {
    const int64_t bytes = SizesOf(values[index])[axis] * step_bytes;
    if (!values[index]->strided_layout()) parts.push_back({static_cast<int>(index), offset, bytes});
    offsets.push_back(std::exchange(offset, offset + bytes));
  }
  if (!joins && (rows == 1 || parts.empty())) return Kernel{.view_offsets = std::move(offsets)};
  if (parts.size() < values.size()) kernel.implementation = parts.empty() ? "in place" : "partly in place";
  const int threads = parts.empty() ? 1 : ThreadsFor(2 * rows * row_bytes, context.threads);
  // Threads share out the rows, or each run if there are few.
  const int64_t shares = rows < 4 * threads ? threads : 1;
  const int64_t band = std::max<int64_t>(8192 / row_bytes, 1);
  const auto copy = [=](const Buffers& buffers, int64_t row, int64_t count, int64_t share) {
    for (const auto [part, offset, run] : parts) {
      const int64_t in_whole = row * row_bytes + offset;
      const int64_t start = run * share / shares;
      const int64_t bytes = run * (share + 1) / shares - start;
      if (joins) {
        CopyRuns(buffers.operand<char>(part) + row * run + start, run, buffers.result<char>() + in_whole + start,
                 row_bytes, bytes, count);
      } else {
        CopyRuns(buffers.operand<char>(0) + in_whole + start, row_bytes, buffers.result<char>(part) + row * run + start,
                 run, bytes, count);
      }
    }
  };
  kernel.run = [=, count = parts.empty() ? 0 : (shares > 1 ? shares : rows)](const Buffers& buffers) {
    ParallelFor(threads, count, [&](int64_t begin, int64_t end, int) {
      for (int64_t share = begin; shares > 1 && share < end; ++share) copy(buffers, 0, rows, share);
      for (int64_t row = begin; shares == 1 && row < end; row += band) copy(buffers, row, std::min(band, end - row), 0);
    });
    return absl::OkStatus();
  };
  return kernel;
}

}  // namespace

KernelFamily CopyKernels() {
  return {{Ops<Reorder>(), Always, nullptr, ServingTwins<CompileMove>},
          {Ops<ops::Slice, ops::Expand, ops::Tile, ops::DepthToSpace, ops::SpaceToDepth>(), IsStridedMove,
           MovementLayouts, ServingTwins<CompileMove>},
          {Ops<ops::Concat, ops::Split>(), Always, MovementLayouts, ServingTwins<CompileConcatOrSplit>, true}};
}

}  // namespace graphopt::onednn
