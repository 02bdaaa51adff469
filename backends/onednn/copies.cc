// Ops whose results are boxes of their operands' elements, of any type and in any layout.
#include <algorithm>

#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/placement.h"
#include "backends/onednn/simd/rows.h"
#include "backends/onednn/strided_copy.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/strided.h"

namespace graphopt::onednn {
namespace {

int64_t ElementBytes(const Node& node) { return ElementSize(node.result()->type().dtype); }

// The result is a window of operand 0.
Kernel CopyKernel(const Node& node, const Window& from, const Sizes& sizes, const Sizes& to_strides,
                  const Target& target) {
  const StridedCopy copy(ElementBytes(node), sizes, from.strides, to_strides, target.threads);
  return {"copy", [copy, offset = from.offset * ElementBytes(node)](const Buffers& buffers) {
            copy(buffers.operand<char>(0) + offset, buffers.results[0]);
            return absl::OkStatus();
          }};
}

Kernel CopyKernel(const Node& node, const Window& from, const Target& target) {
  bool is_contiguous = true;
  const Sizes strides = Strides(*node.result());
  for (size_t axis = 0; axis < strides.size(); ++axis)
    is_contiguous &= node.result()->type().dim(axis) == 1 || strides[axis] == from.strides[axis];
  if (is_contiguous) return {.implementation = "view", .view_offsets = {from.offset * ElementBytes(node)}};
  return CopyKernel(node, from, SizesOf(node.result()), Strides(*node.result()), target);
}

absl::StatusOr<Kernel> CompileReorder(const Node& node, const Target& target) {
  return CopyKernel(node, {0, Strides(*node.operand(0))}, target);
}

absl::Status SupportsSlice(const Node& node) {
  const auto axes = ops::ResolveSlice(node);
  const bool known =
      axes && std::ranges::all_of(*axes, [](const ops::AxisSlice& axis) { return axis.start.is_static(); });
  return known ? absl::OkStatus() : Unsupported("where it starts is only known at run time");
}

absl::StatusOr<Kernel> CompileSlice(const Node& node, const Target& target) {
  Window from{0, Strides(*node.operand(0))};
  const std::vector<ops::AxisSlice> axes = *ops::ResolveSlice(node);
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    from.offset += axes[axis].start.value() * from.strides[axis];
    if (axes[axis].length != 1) from.strides[axis] *= axes[axis].step;
  }
  return CopyKernel(node, from, target);
}

NodeLayouts ExpandLayouts(const Node& node) {
  const Value* x = node.operand(0);
  return x->type().rank() == node.result()->type().rank() ? LikeFirstOperand(node) : NodeLayouts{{x->layout()}};
}

// Each axis of the result is two: one that repeats, and the operand's own.
absl::StatusOr<Kernel> CompileRepeat(const Node& node, const Target& target) {
  const Sizes result = SizesOf(node.result());
  const Sizes result_strides = Strides(*node.result());
  Sizes own = SizesOf(node.operand(0));
  Sizes own_strides = Strides(*node.operand(0));
  own_strides.insert(own_strides.begin(), result.size() - own.size(), 0);
  own.insert(own.begin(), result.size() - own.size(), 1);
  Sizes sizes, from, to;
  for (size_t axis = 0; axis < result.size(); ++axis) {
    sizes.insert(sizes.end(), {result[axis] / own[axis], own[axis]});
    from.insert(from.end(), {0, own_strides[axis]});
    to.insert(to.end(), {result_strides[axis] * own[axis], result_strides[axis]});
  }
  return CopyKernel(node, {0, from}, sizes, to, target);
}

// The layout in which the most elements already are.
NodeLayouts ConcatLayouts(const Node& node) {
  std::map<Layout, int64_t> votes;
  for (const Value* operand : node.operands()) votes[operand->layout()] += operand->constant() ? 0 : CountOf(operand);
  const Layout layout = std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
  return {std::vector<Layout>(node.num_operands(), layout), {layout}};
}

// In memory, the whole is rows that each hold one run of every part.
absl::StatusOr<Kernel> CompileConcatOrSplit(const Node& node, const Target& target) {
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
  const Values values = joins ? Values(node.operands().begin(), node.operands().end()) : node.results();
  for (int64_t index = 0, offset = 0; index < std::ssize(values); ++index) {
    const int64_t bytes = SizesOf(values[index])[axis] * step_bytes;
    if (joins && IsWrittenIntoConcat(values[index])) {
      kernel.written_into_result.emplace_back(index, offset);
    } else {
      parts.push_back({static_cast<int>(index), offset, bytes});
    }
    offset += bytes;
  }
  if (!joins && rows == 1) {
    for (const Part& part : parts) kernel.view_offsets.push_back(part.offset);
    return kernel;
  }
  if (!kernel.written_into_result.empty()) kernel.implementation = parts.empty() ? "in place" : "partly in place";
  const int threads = parts.empty() ? 1 : ThreadsFor(2 * rows * row_bytes, target.threads);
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

Lowerings CopyLowerings() {
  return {{Ops<Reorder>(), Always, nullptr, CompileReorder},
          {Ops<ops::Slice>(), SupportsSlice, LikeFirstOperand, CompileSlice},
          {Ops<ops::Expand, ops::Tile>(), Always, ExpandLayouts, CompileRepeat},
          {Ops<ops::Concat>(), Always, ConcatLayouts, CompileConcatOrSplit, true},
          {Ops<ops::Split>(), Always, LikeFirstOperand, CompileConcatOrSplit, true}};
}

}  // namespace graphopt::onednn
