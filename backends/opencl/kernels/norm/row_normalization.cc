// Softmax, LayerNormalization and RMSNormalization, with the axes that they span innermost in memory.
#include "backends/opencl/codegen/lanes.h"
#include "backends/opencl/kernels/kernels.h"
#include "graphopt/ir/ops/normalization.h"
#include "lowering/layout/op_layouts.h"

namespace graphopt::opencl {
namespace {

void CompileSoftmax(const Node& node, KernelBuilder& builder) {
  const int64_t length = RowLength(node);
  const int64_t rows = CountOf(node.result()) / length;
  const Team team(builder.limits(), length);
  builder.Launch(team.ProgramOf("softmax.cl").Define("TAKES_LOG", int{node.Is<ops::LogSoftmax>()}), "softmax",
                 team.GridOver(rows), {Operand{0}, Result{}, rows, length});
  builder.MayOverwrite(0);
}

absl::Status SupportsNormalization(const Node& node) {
  return OperandsFitRow(node) ? NeedsOnlyFloats(node) : Unsupported("its scale or bias broadcasts");
}

void CompileNormalization(const Node& node, KernelBuilder& builder) {
  const auto* layer = node.As<ops::LayerNormalization>();
  const int64_t length = RowLength(node);
  const int64_t rows = CountOf(node.result()) / length;
  const Team team(builder.limits(), length);
  builder.Launch(team.ProgramOf("normalize_rows.cl"), "normalize_rows", team.GridOver(rows),
                 {Operand{0}, Operand{1}, Operand{2}, Result{}, Result{1}, Result{2}, rows, length, layer != nullptr,
                  layer ? layer->epsilon : node.As<ops::RMSNormalization>()->epsilon});
  builder.MayOverwrite(0);
}

}  // namespace

KernelFamily RowNormalizationKernels() {
  return {
      {Ops<ops::Softmax, ops::LogSoftmax>(), NeedsFloat, RowLayouts, CompileSoftmax},
      {Ops<ops::LayerNormalization, ops::RMSNormalization>(), SupportsNormalization, RowLayouts, CompileNormalization}};
}

}  // namespace graphopt::opencl
