// The ops on weights that are quantized by blocks.
#include "backends/onednn/matmul/block_multiplier.h"
#include "backends/onednn/matmul/multiplier.h"
#include "lowering/fusion/fused_ops.h"

namespace graphopt::onednn {
namespace {

// The rows may come in any order.
NodeLayouts BlockProductLayouts(const Node& node) {
  const Sizes order = WithLastAxisInnermost(node.operand(kInput));
  return {{order, {}, {}, order}, {order}};
}

Kernel CompileBlockProduct(const Node& node, const CompileContext& context) {
  const FusedBlockMatMul& op = *node.As<FusedBlockMatMul>();
  const int64_t depth = op.product.format.depth, rows = CountOf(node.operand(kInput)) / depth;
  const bool has_residual = node.operand(kResidual) != nullptr;
  const int threads =
      ThreadsForProduct(CountOf(node.result()) * depth, CountOf(node.operand(kWeights)) / 4, context.threads);
  Kernel kernel =
      KernelOfShares(BlockMultiplier(op.product, rows,
                                     {node.operand(kWeights), node.operand(kBlockScales), node.operand(kBlockZeros),
                                      node.operand(kBias) != nullptr, has_residual},
                                     context.EpilogueOf(op.activation), threads, context));
  if (has_residual) kernel.may_overwrite = {kResidual};
  kernel.unread = {kWeights, kBlockScales, kBlockZeros};
  return kernel;
}

Kernel CompileUnpacking(const Node& node, const CompileContext& context) {
  const ops::BlockFormat format = node.As<ops::UnpackBlocks>()->format;
  const DType zero_type = node.operand(2) ? node.operand(2)->type().dtype : DType::kUndefined;
  const int64_t count = CountOf(node.result());
  const auto run = [=, threads = ThreadsFor(8 * count, context.threads)](const Buffers& buffers) {
    const void* zeros = zero_type == DType::kUndefined ? nullptr : buffers.operands[2];
    const ops::BlockRows rows = ops::BlockRows::Of(format, buffers.operands[0], buffers.operands[1], zeros, zero_type);
    ParallelFor(threads, count / format.depth, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t row = begin; row < end; ++row) rows.Unpack(row, buffers.result() + row * format.depth);
    });
    return absl::OkStatus();
  };
  return {"blocks", run};
}

}  // namespace

KernelFamily BlockProductKernels() {
  return {{Ops<ops::BlockMatMul>(), MayFuseBlockMatMul},
          {Ops<FusedBlockMatMul>(), NeedsFloat, BlockProductLayouts, CompileBlockProduct},
          {Ops<ops::UnpackBlocks>(), GivesFloats, nullptr, CompileUnpacking}};
}

}  // namespace graphopt::onednn
