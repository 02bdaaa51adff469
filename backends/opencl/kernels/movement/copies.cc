// Ops whose results are boxes of their operands' elements, of any type and in any layout.
#include <algorithm>

#include "backends/opencl/codegen/span.h"
#include "backends/opencl/kernels/kernels.h"
#include "graphopt/ir/ops/blocks.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/resolved.h"
#include "lowering/layout/loops.h"
#include "lowering/layout/op_layouts.h"

namespace graphopt::opencl {
namespace {

Program MovingProgram(std::string_view file, const Node& node) {
  return Program(file).Define("T", BitsType(node.result()->type().dtype));
}

int64_t RowsOf(const Sizes& counts, const Node& node) { return CountOf(node.result()) / counts.back(); }

void CompileView(const Node& /*node*/, KernelBuilder& /*b*/) {}

absl::Status SupportsWindow(const Node& node) {
  ABSL_RETURN_IF_ERROR(NeedsBitsType(node));
  return IsStridedMove(node);
}

// None for a view.
Tables WindowTables(const Node& node) {
  const StridedMove move = *StridedMoveOf(node);
  if (move.is_view() && move.offset == 0) return {};
  Sizes order = AllAxes(std::ssize(move.sizes));
  std::ranges::stable_sort(order, std::greater(), [&](int64_t axis) { return move.to_strides[axis]; });
  Loops loops = MergeLoops(order, move.sizes, {move.from_strides});
  if (loops.counts.empty()) loops = {{1}, {{1}}};
  return {{"loop counts", loops.counts}, {"input strides", loops.strides[0]}};
}

void CompileWindow(const Node& node, KernelBuilder& b) {
  const Tables tables = WindowTables(node);
  if (tables.empty()) return;
  const Sizes& counts = tables[0].values;
  const int64_t rows = RowsOf(counts, node);
  b.Launch(MovingProgram("copy_window.cl", node), "copy_window", SpanGrid(rows, counts.back(), b),
           {Operand{0}, Result{}, b.table(0), b.table(1), counts.size(), StridedMoveOf(node)->offset, rows,
            SpanOf(counts.back(), b.limits())});
}

// In memory, the whole is rows that each hold one run of every part.
void CompileConcatOrSplit(const Node& node, KernelBuilder& b) {
  const bool joins = node.Is<ops::Concat>();
  const Value* whole = joins ? node.result() : node.operand(0);
  const int64_t axis = joins ? node.As<ops::Concat>()->axis : node.As<ops::Split>()->axis;
  const int64_t step = Strides(*whole)[axis];
  const int64_t pitch = SizesOf(whole)[axis] * step;
  const int64_t rows = CountOf(whole) / pitch;
  const Values parts = joins ? node.CopyOperands() : node.results();
  const Program program = MovingProgram("copy_runs.cl", node);
  int64_t offset = 0;
  for (int i = 0; i < std::ssize(parts); ++i) {
    const int64_t run = SizesOf(parts[i])[axis] * step;
    if (run == 0) continue;
    std::vector<Argument> arguments = {Operand{i}, 0, run, Result{}, offset, pitch};
    if (!joins) arguments = {Operand{0}, offset, pitch, Result{i}, 0, run};
    arguments.insert(arguments.end(), {rows, run, SpanOf(run, b.limits())});
    b.Launch(program, "copy_runs", SpanGrid(rows, run, b), arguments);
    offset += run;
  }
}

absl::Status SupportsPad(const Node& node) {
  ABSL_RETURN_IF_ERROR(NeedsBitsType(node));
  if (node.result()->type().rank() == 0) return Unsupported("it pads a scalar");
  if (!HasKnownSizes(node)) return absl::OkStatus();
  const std::optional<ops::PadAmounts> pads = ops::ResolvePad(node);
  if (!pads) return Unsupported("its pads are only known at run time");
  for (int axis = 0; axis < node.result()->type().rank(); ++axis) {
    const int64_t cropped = -std::min<int64_t>(pads->begin[axis], 0) - std::min<int64_t>(pads->end[axis], 0);
    if (cropped >= SizesOf(node.operand(0))[axis]) return Unsupported("it crops a whole axis");
  }
  return absl::OkStatus();
}

Tables PadTables(const Node& node) {
  auto [begins, ends] = *ops::ResolvePad(node);
  Sizes kept = SizesOf(node.operand(0));
  for (size_t axis = 0; axis < kept.size(); ++axis) {
    kept[axis] += std::min<int64_t>(begins[axis], 0) + std::min<int64_t>(ends[axis], 0);
    begins[axis] = std::max<int64_t>(begins[axis], 0);
  }
  const Sizes order = AxisOrder(*node.result());
  return {{"output sizes", Permute(SizesOf(node.result()), order)},
          {"leading pads", Permute(begins, order)},
          {"input sizes", Permute(kept, order)},
          {"input strides", Permute(Strides(*node.operand(0)), order)}};
}

void CompilePad(const Node& node, KernelBuilder& b) {
  const Sizes begins = ops::ResolvePad(node)->begin;
  const Sizes strides = Strides(*node.operand(0));
  int64_t offset = 0;
  for (size_t axis = 0; axis < begins.size(); ++axis) offset -= std::min<int64_t>(begins[axis], 0) * strides[axis];
  const Sizes counts = PadTables(node)[0].values;
  const int64_t rows = RowsOf(counts, node);
  b.Launch(MovingProgram("pad.cl", node), "pad", SpanGrid(rows, counts.back(), b),
           {Operand{0}, Operand{2}, Result{}, b.table(0), b.table(1), b.table(2), b.table(3), counts.size(),
            node.As<ops::Pad>()->mode, offset, rows, SpanOf(counts.back(), b.limits())});
}

}  // namespace

KernelFamily CopyKernels() {
  return {{Ops<ops::Identity, ops::Reshape, ops::Flatten, ops::Squeeze, ops::Unsqueeze, ops::Transpose>(), Always,
           ViewLayouts, CompileView, nullptr, true},
          {Ops<Reorder>(), SupportsWindow, nullptr, CompileWindow, WindowTables},
          {Ops<ops::Slice, ops::Expand, ops::Tile, ops::DepthToSpace, ops::SpaceToDepth>(), SupportsWindow,
           MovementLayouts, CompileWindow, WindowTables},
          {Ops<ops::Concat, ops::Split>(), NeedsBitsType, MovementLayouts, CompileConcatOrSplit, nullptr, true},
          {Ops<ops::Pad>(), SupportsPad, MovementLayouts, CompilePad, PadTables}};
}

}  // namespace graphopt::opencl
