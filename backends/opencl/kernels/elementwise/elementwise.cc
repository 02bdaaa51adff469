// Elementwise nodes and clusters, each as one generated kernel.
#include <algorithm>

#include "backends/opencl/codegen/integer_formulas.h"
#include "backends/opencl/codegen/lanes.h"
#include "backends/opencl/codegen/translation.h"
#include "backends/opencl/kernels/kernels.h"
#include "lowering/fusion/fused_ops.h"
#include "lowering/layout/loops.h"
#include "lowering/layout/op_layouts.h"
#include "lowering/scalar/formulas.h"

namespace graphopt::opencl {
namespace {

Tables BroadcastTables(const Node& node) {
  std::vector<bool> is_read;
  bool broadcasts = false;
  for (const Value* operand : node.operands()) {
    is_read.push_back(IsRead(operand));
    broadcasts |= is_read.back() && CountOf(operand) != CountOf(node.result());
  }
  if (!broadcasts) return {};
  const Loops loops = ElementwiseLoops(node, is_read);
  Sizes strides;
  for (size_t loop = loops.counts.size(); loop-- > 0;) {
    for (const Sizes& of_operand : loops.strides) strides.push_back(of_operand[loop]);
  }
  return {{"sizes", {loops.counts.rbegin(), loops.counts.rend()}}, {"broadcast strides", strides}};
}

void CompileElementwise(const Node& node, KernelBuilder& builder) {
  const int64_t count = CountOf(node.result());
  const Tables tables = BroadcastTables(node);
  const int64_t length = tables.empty() ? count : tables[0].values[0];
  std::vector<Argument> arguments = {count / length, length, 0, Null(), Null()};
  if (!tables.empty())
    arguments = {count / length, length, tables[0].values.size(), builder.table(0), builder.table(1)};
  const Translation translation = Translate(node);
  arguments.insert(arguments.end(), translation.arguments.begin(), translation.arguments.end());
  builder.Launch(LaneProgram("elementwise.cl", builder.limits())
                     .Define("OPERANDS", std::max(node.num_operands(), 1))
                     .Define("PARAMETERS", translation.parameters)
                     .Define("STATEMENTS", translation.statements),
                 "elementwise", RunGrid(builder, count / length, length), arguments);

  // An item reads all its elements before it writes any.
  for (const Value* result : node.results()) {
    for (int i = 0; i < node.num_operands(); ++i) {
      const Value* operand = node.operand(i);
      if (IsRead(operand) && CountOf(operand) == count &&
          ElementSize(operand->type().dtype) == ElementSize(result->type().dtype)) {
        builder.MayOverwrite(i, result->index());
      }
    }
  }
}

}  // namespace

KernelFamily ElementwiseKernels() {
  return {{Ops<Cluster>(), Always, ElementwiseLayouts, CompileElementwise, BroadcastTables},
          {scalar::OpsWithFormulas(), HasTranslation, ElementwiseLayouts, CompileElementwise, BroadcastTables},
          {OpsWithIntegerFormulas(), HasTranslation, ElementwiseLayouts, CompileElementwise, BroadcastTables}};
}

}  // namespace graphopt::opencl
