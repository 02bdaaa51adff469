// Ops that cost nothing: their result is the memory of their operand, seen in another shape or layout.
#include "backends/onednn/kernels.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/shape.h"
#include "ir/ops/axes.h"
#include "lowering/layouts.h"

namespace graphopt::onednn {
namespace {

NodeLayouts ReshapeLayoutsOf(const Node& node) {
  const auto [operand, result] =
      LayoutsOfReshape(SizesOf(node.operand(0)), node.operand(0)->layout(), SizesOf(node.result()));
  return {{operand}, {result}};
}

// The axes keep their places in memory, under their new numbers.
NodeLayouts TransposeLayouts(const Node& node) {
  const Value* x = node.operand(0);
  return {{x->layout()}, {Permute(Inverse(node.As<ops::Transpose>()->perm), AxisOrder(*x))}};
}

absl::StatusOr<Kernel> CompileView(const Node& /*node*/, const Target& /*target*/) { return Kernel{"view"}; }

}  // namespace

Lowerings ViewLowerings() {
  return {{Ops<ops::Identity, ops::Reshape, ops::Flatten, ops::Squeeze, ops::Unsqueeze>(), Always, ReshapeLayoutsOf,
           CompileView, true},
          {Ops<ops::Transpose>(), Always, TransposeLayouts, CompileView, true}};
}

}  // namespace graphopt::onednn
