// RotaryEmbedding of whole heads by halves. The other forms decompose.
#include "backends/opencl/codegen/lanes.h"
#include "backends/opencl/kernels/kernels.h"
#include "graphopt/ir/ops/attention.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/strided.h"
#include "lowering/layout/attention.h"

namespace graphopt::opencl {
namespace {

// Batch, heads, sequence, head size.
Sizes HeadSizes(const Node& node) { return Heads(node.result(), node.As<ops::RotaryEmbedding>()->num_heads).sizes; }

absl::Status SupportsRotary(const Node& node) {
  const ops::RotaryEmbedding& op = *node.As<ops::RotaryEmbedding>();
  if (op.interleaved || node.operand(3)) return Unsupported("it is interleaved, or looks up its positions");
  const Dims x = HeadDims(node.operand(0), op.num_heads);
  const Dims& angles = node.operand(1)->type().dims();
  if (angles[2] * 2 != x[3] || (op.rotary_embedding_dim != 0 && x[3] != op.rotary_embedding_dim)) {
    return Unsupported("it rotates only part of each head");
  }
  if ((angles[0] != 1 && angles[0].Equals(x[0]) == Answer::kNo) ||
      (angles[1] != 1 && angles[1].Equals(x[2]) == Answer::kNo)) {
    return Unsupported("its tables do not fit");
  }
  return NeedsOnlyFloats(node);
}

// For the three axes that number the heads, innermost first.
Tables AngleTables(const Node& node) {
  const Sizes angles = BroadcastStrides(SizesOf(node.operand(1)), 3);
  Sizes order = AxisOrder(*node.result());
  // With three axes, the heads lie side by side.
  if (order.size() == 3) order = order[0] == 0 ? Sizes{0, 2, 1} : Sizes{2, 0, 1};
  const Sizes axes = {order[2], order[1], order[0]};
  const Sizes sizes = Permute(HeadSizes(node), axes);
  const Sizes strides = Permute(Sizes{angles[0], 0, angles[1]}, axes);
  return {{"sizes", sizes}, {"angle strides", strides}};
}

void CompileRotary(const Node& node, KernelBuilder& builder) {
  const int64_t pairs = HeadSizes(node)[3] / 2;
  const int64_t heads = CountOf(node.result()) / (2 * pairs);
  builder.Launch(LaneProgram("rotary.cl", builder.limits()), "rotary", RunGrid(builder, heads, pairs),
                 {Operand{0}, Operand{1}, Operand{2}, Result{}, heads, pairs, builder.table(0), builder.table(1)});
  builder.MayOverwrite(0);
}

}  // namespace

KernelFamily RotaryKernels() {
  return {{Ops<ops::RotaryEmbedding>(), SupportsRotary, RotaryLayouts, CompileRotary, AngleTables}};
}

}  // namespace graphopt::opencl
