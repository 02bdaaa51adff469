// KeyedDropout, which draws the same mask as the reference in any layout.
#include <algorithm>

#include "backends/opencl/codegen/lanes.h"
#include "backends/opencl/kernels/kernels.h"
#include "graphopt/ir/ops/training.h"
#include "ir/ops/common/strided.h"
#include "lowering/layout/loops.h"

namespace graphopt::opencl {
namespace {

Tables PositionTables(const Node& node) {
  const Sizes sizes = SizesOf(node.result());
  Loops loops = MergeLoops(AxisOrder(*node.result()), sizes, {RowMajorStrides(sizes)});
  if (loops.counts.empty()) loops = {{1}, {{1}}};
  std::ranges::reverse(loops.counts);
  std::ranges::reverse(loops.strides[0]);
  return {{"sizes", loops.counts}, {"row-major strides", loops.strides[0]}};
}

void CompileDropout(const Node& node, KernelBuilder& builder) {
  const ops::KeyedDropout& op = *node.As<ops::KeyedDropout>();
  const Sizes sizes = PositionTables(node)[0].values;
  const int64_t rows = CountOf(node.result()) / sizes[0];
  builder.Launch(
      LaneProgram("dropout.cl", builder.limits()), "dropout", RunGrid(builder, rows, sizes[0]),
      {Operand{0}, Operand{1}, CountOf(node.operand(1)), Result{}, rows, sizes.size(), builder.table(0),
       builder.table(1), ops::KeyedDropout::Mix(static_cast<uint32_t>(op.stream) + 1), op.threshold(), op.scale()});
  builder.MayOverwrite(0);
}

}  // namespace

KernelFamily DropoutKernels() {
  return {{Ops<ops::KeyedDropout>(), NeedsFloat, LikeFirstOperand, CompileDropout, PositionTables}};
}

}  // namespace graphopt::opencl
