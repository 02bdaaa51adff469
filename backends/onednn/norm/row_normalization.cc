// Softmax, LayerNormalization and RMSNormalization, with the axes that they span innermost in memory.
#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/rows.h"
#include "graphopt/ir/ops/normalization.h"
#include "lowering/layout/op_layouts.h"

namespace graphopt::onednn {
namespace {

// Runs rows(buffers, offset, count) on shares of the rows.
template <typename Rows>
Kernel RowKernel(const Node& node, const CompileContext& context, const char* implementation, Rows rows) {
  const int64_t length = RowLength(node);
  const int64_t count = CountOf(node.result()) / length;
  const int threads = ThreadsFor(4 * count * length * int64_t{sizeof(float)}, context.threads);
  const auto run = [=](const Buffers& buffers) {
    ParallelFor(threads, count, [&](int64_t begin, int64_t end, int) { rows(buffers, begin * length, end - begin); });
    return absl::OkStatus();
  };
  return {.implementation = implementation, .run = run, .may_overwrite = {0}};
}

absl::StatusOr<Kernel> CompileSoftmax(const Node& node, const CompileContext& context) {
  return RowKernel(node, context, "softmax",
                   [length = RowLength(node), take_log = node.Is<ops::LogSoftmax>()](const Buffers& buffers, int64_t at,
                                                                                     int64_t count) {
                     SoftmaxRows(buffers.operand(0) + at, count, length, length, take_log, buffers.result() + at);
                   });
}

absl::Status SupportsNormalization(const Node& node) {
  ABSL_RETURN_IF_ERROR(NeedsFloat(node));
  return OperandsFitRow(node) ? NeedsOneResult(node) : Unsupported("its scale or bias broadcasts");
}

absl::StatusOr<Kernel> CompileNormalization(const Node& node, const CompileContext& context) {
  const auto* layer = node.As<ops::LayerNormalization>();
  const Normalization shape{RowLength(node), layer ? layer->epsilon : node.As<ops::RMSNormalization>()->epsilon,
                            layer != nullptr};
  return RowKernel(node, context, "normalize",
                   [shape, has_bias = node.operand(2) != nullptr](const Buffers& buffers, int64_t at, int64_t count) {
                     Normalization normalization = shape;
                     normalization.scale = buffers.operand(1);
                     normalization.bias = has_bias ? buffers.operand(2) : nullptr;
                     NormalizeRows(normalization, buffers.operand(0) + at, count, buffers.result() + at);
                   });
}

}  // namespace

KernelFamily RowNormalizationKernels() {
  return {{Ops<ops::Softmax, ops::LogSoftmax>(), NeedsFloat, RowLayouts, ServingTwins<CompileSoftmax>},
          {Ops<ops::LayerNormalization, ops::RMSNormalization>(), SupportsNormalization, RowLayouts,
           ServingTwins<CompileNormalization>}};
}

}  // namespace graphopt::onednn
