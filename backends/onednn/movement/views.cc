// Ops that cost nothing: their result is the memory of their operand, seen in another shape or layout.
#include "backends/onednn/kernels.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/shape.h"

namespace graphopt::onednn {
namespace {

absl::StatusOr<Kernel> CompileView(const Node& /*node*/, const CompileContext& /*context*/) { return Kernel{"view"}; }

}  // namespace

KernelFamily ViewKernels() {
  return {{Ops<ops::Identity, ops::Reshape, ops::Flatten, ops::Squeeze, ops::Unsqueeze>(), Always, ViewLayouts,
           CompileView, true},
          {Ops<ops::Transpose>(), Always, ViewLayouts, CompileView, true}};
}

}  // namespace graphopt::onednn
