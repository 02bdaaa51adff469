// Resize of one or two axes, in every mode, from the same tables of taps as the reference.
#include "graphopt/ir/ops/resize.h"

#include <algorithm>

#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/rows.h"
#include "ir/ops/resize_taps.h"
#include "lowering/layouts.h"

namespace graphopt::onednn {
namespace {

struct Filter {
  int64_t from = 1;
  int64_t to = 1;
  int64_t taps = 1;
  Sizes indices = {0};
  std::vector<float> weights = {1};
};

struct Resizing {
  // Ascending.
  Sizes axes;
  std::vector<Filter> filters;
};

absl::StatusOr<Resizing> DescribeResize(const Node& node) {
  const Tensor* operands[3] = {};
  for (int i = 1; i < node.num_operands(); ++i) {
    if (node.operand(i) && !(operands[i - 1] = node.operand(i)->constant()))
      return Unsupported("its operand ", i, " is no constant");
  }
  const Sizes sizes = SizesOf(node.operand(0));
  ABSL_ASSIGN_OR_RETURN(const std::vector<ops::ResizeTaps> tables,
                        ops::ComputeResizeTaps(*node.As<ops::Resize>(), sizes, operands[0], operands[1], operands[2]));
  Resizing resizing;
  for (int64_t axis = 0; axis < std::ssize(tables); ++axis) {
    const ops::ResizeTaps& table = tables[axis];
    if (!table.outside.empty()) return Unsupported("it extrapolates");
    if (table.is_identity) continue;
    resizing.axes.push_back(axis);
    resizing.filters.push_back(
        {sizes[axis], table.size(), table.width, table.indices, {table.weights.begin(), table.weights.end()}});
  }
  if (resizing.axes.size() > 2) return Unsupported("it resizes more than two axes");
  return resizing;
}

absl::Status SupportsResize(const Node& node) {
  ABSL_RETURN_IF_ERROR(NeedsFloat(node));
  return DescribeResize(node).status();
}

NodeLayouts ResizeLayouts(const Node& node) {
  const Sizes order = WithAxesTogether(AxisOrder(*node.operand(0)), DescribeResize(node)->axes);
  return {{order}, {order}};
}

// Each row of the result is a blend of the operand's rows, and then of that blend's pixels.
absl::StatusOr<Kernel> CompileResize(const Node& node, const Target& target) {
  ABSL_ASSIGN_OR_RETURN(Resizing resizing, DescribeResize(node));
  if (resizing.axes.empty()) return Kernel{"view"};
  const int64_t pixel = Strides(*node.operand(0))[resizing.axes.back()];
  if (resizing.filters.size() == 1) resizing.filters.insert(resizing.filters.begin(), Filter{});
  const auto filters = std::make_shared<const std::vector<Filter>>(std::move(resizing.filters));
  const int64_t from_row = (*filters)[1].from * pixel;
  const int64_t to_row = (*filters)[1].to * pixel;
  const int64_t rows = CountOf(node.result()) / to_row;
  const int threads = ThreadsFor(rows * (from_row + to_row) * int64_t{sizeof(float)}, target.threads);
  const int64_t scratch_row = RoundUp(from_row, 16);
  const auto run = [=](const Buffers& buffers) {
    const Filter& down = (*filters)[0];
    const Filter& across = (*filters)[1];
    ParallelFor(threads, rows, [&](int64_t begin, int64_t end, int thread) {
      float* blended = static_cast<float*>(buffers.scratch) + thread * scratch_row;
      for (int64_t row = begin; row < end; ++row) {
        const float* plane = buffers.operand(0) + row / down.to * down.from * from_row;
        const int64_t tap = row % down.to * down.taps;
        const bool is_copy = down.taps == 1 && down.weights[tap] == 1;
        if (!is_copy) BlendRows({1, down.taps, from_row, &down.indices[tap], &down.weights[tap], 0}, plane, blended);
        BlendRows({across.to, across.taps, pixel, across.indices.data(), across.weights.data(), pixel},
                  is_copy ? plane + down.indices[tap] * from_row : blended, buffers.result() + row * to_row);
      }
    });
    return absl::OkStatus();
  };
  return Kernel{"resize", run, threads * scratch_row * int64_t{sizeof(float)}};
}

}  // namespace

Lowerings ResizeLowerings() { return {{Ops<ops::Resize>(), SupportsResize, ResizeLayouts, CompileResize}}; }

}  // namespace graphopt::onednn
