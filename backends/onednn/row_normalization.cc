// Softmax, LayerNormalization and RMSNormalization, with the axes that they span innermost in memory.
#include <algorithm>

#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/rows.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/lowering/layouts.h"
#include "ir/ops/axes.h"

namespace graphopt::onednn {
namespace {

Sizes SpannedAxes(const Node& node) {
  if (const auto* op = node.As<ops::Softmax>()) return {op->axis};
  if (const auto* op = node.As<ops::LogSoftmax>()) return {op->axis};
  const auto* layer = node.As<ops::LayerNormalization>();
  const Sizes axes = AllAxes(node.operand(0)->type().rank());
  return {axes.begin() + (layer ? layer->axis : node.As<ops::RMSNormalization>()->axis), axes.end()};
}

int64_t RowLength(const Node& node) { return FoldAround(node.operand(0), SpannedAxes(node)).middle; }

NodeLayouts RowLayouts(const Node& node) {
  const Sizes spanned = SpannedAxes(node);
  Sizes order = AxisOrder(*node.operand(0));
  std::erase_if(order, [&](int64_t axis) { return Contains(spanned, axis); });
  order.insert(order.end(), spanned.begin(), spanned.end());
  return {{order}, {order}};
}

// Runs rows(buffers, offset, count) on shares of the rows.
template <typename Rows>
Kernel RowKernel(const Node& node, const Target& target, const char* implementation, Rows rows) {
  const int64_t length = RowLength(node);
  const int64_t count = CountOf(node.result()) / length;
  const int threads = ThreadsFor(4 * count * length * int64_t{sizeof(float)}, target.threads);
  const auto run = [=](const Buffers& buffers) {
    ParallelFor(threads, count, [&](int64_t begin, int64_t end, int) { rows(buffers, begin * length, end - begin); });
    return absl::OkStatus();
  };
  return {.implementation = implementation, .run = run, .may_overwrite = {0}};
}

absl::StatusOr<Kernel> CompileSoftmax(const Node& node, const Target& target) {
  return RowKernel(node, target, "softmax",
                   [length = RowLength(node), take_log = node.Is<ops::LogSoftmax>()](const Buffers& buffers, int64_t at,
                                                                                     int64_t count) {
                     SoftmaxRows(buffers.operand(0) + at, count, length, take_log, buffers.result() + at);
                   });
}

absl::Status SupportsNormalization(const Node& node) {
  ABSL_RETURN_IF_ERROR(NeedsFloat(node));
  const Sizes spanned = SpannedAxes(node);
  for (const Value* affine : node.operands().subspan(1)) {
    const Sizes sizes = SizesOf(affine);
    const Sizes tail(sizes.end() - std::min(std::ssize(sizes), std::ssize(spanned)), sizes.end());
    if (CountOf(affine) != RowLength(node) || CountElements(tail) != RowLength(node))
      return Unsupported("its scale or bias broadcasts");
  }
  return NeedsOneResult(node);
}

absl::StatusOr<Kernel> CompileNormalization(const Node& node, const Target& target) {
  const auto* layer = node.As<ops::LayerNormalization>();
  const Normalization shape{RowLength(node), layer ? layer->epsilon : node.As<ops::RMSNormalization>()->epsilon,
                            layer != nullptr};
  return RowKernel(node, target, "normalize",
                   [shape, has_bias = node.operand(2) != nullptr](const Buffers& buffers, int64_t at, int64_t count) {
                     Normalization normalization = shape;
                     normalization.scale = buffers.operand(1);
                     normalization.bias = has_bias ? buffers.operand(2) : nullptr;
                     NormalizeRows(normalization, buffers.operand(0) + at, count, buffers.result() + at);
                   });
}

}  // namespace

Lowerings RowNormalizationLowerings() {
  return {
      {Ops<ops::Softmax, ops::LogSoftmax>(), NeedsFloat, RowLayouts, CompileSoftmax},
      {Ops<ops::LayerNormalization, ops::RMSNormalization>(), SupportsNormalization, RowLayouts, CompileNormalization}};
}

}  // namespace graphopt::onednn
