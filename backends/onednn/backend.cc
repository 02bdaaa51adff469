#include <cstdlib>

#include "backends/kernel_table.h"
#include "backends/onednn/elementwise/instruction_set.h"
#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/passes.h"
#include "backends/onednn/simd/panel.h"
#include "graphopt/backends/onednn.h"
#include "hwy/targets.h"

namespace graphopt {
namespace onednn {

#define GRAPHOPT_KERNEL_FAMILY(Family) KernelFamily Family##Kernels();
#include "backends/onednn/families.def"

namespace {

const KernelTable<KernelRow>& Kernels() {
  static const KernelTable<KernelRow> kKernels({
#define GRAPHOPT_KERNEL_FAMILY(Family) Family##Kernels(),
#include "backends/onednn/families.def"
  });
  return kKernels;
}

// oneDNN's variable holds for the kernels of this backend too. Highway's choice is one for the whole process, so it is
// left alone unless the user asks.
void FollowInstructionSetLimit() {
  if (!std::getenv("ONEDNN_MAX_CPU_ISA") || BestInstructionSet() == InstructionSet::kAvx512) return;
  hwy::DisableTargets(HWY_AVX3 | (BestInstructionSet() == InstructionSet::kAvx2 ? 0 : HWY_AVX2));
}

class Onednn final : public Backend {
 public:
  Onednn(int threads, Pairs pairs) : threads_(threads), pairs_(pairs) {}

  std::string name() const override { return "onednn"; }
  bool takes_symbolic_dims() const override { return true; }
  absl::Status Supports(const Node& node) const override { return HasKernel(node); }

  Pipeline Passes(Stage stage) const override {
    if (stage == Stage::kSymbolic) return SymbolicPasses();
    return stage == Stage::kSelection ? SelectionPasses(threads_, pairs_) : FinalPasses();
  }

  NodeLayouts Layouts(const Node& node) const override { return Kernels().Layouts(node); }

  absl::StatusOr<Kernel> Compile(const Node& node, WeightCache& weights) const override {
    ABSL_ASSIGN_OR_RETURN(const KernelRow* row, Kernels().ToCompile(node));
    return row->compile(node, {threads_, weights, pairs_});
  }

 private:
  int threads_;
  Pairs pairs_;
};

}  // namespace

absl::Status HasKernel(const Node& node) { return Kernels().Supports(node); }

bool TakesPart(const Node& node, const Value& part, int64_t axis) {
  const KernelRow* row = Kernels().Find(node);
  return row && row->takes_part && HasKernel(node).ok() && row->takes_part(node, part, axis);
}

}  // namespace onednn

bool CpuHasBfloat16() {
  onednn::FollowInstructionSetLimit();
  return onednn::NarrowInstructionsFor(onednn::VectorLanes()).bfloat16;
}

std::shared_ptr<const Backend> OnednnBackend(const OnednnOptions& options) {
  using onednn::Pairs;
  onednn::FollowInstructionSetLimit();
  Pairs pairs = options.precision == Precision::kEmulatedBfloat16 ? Pairs::kEmulated : Pairs::kNone;
  if (options.precision == Precision::kBfloat16 && CpuHasBfloat16()) pairs = Pairs::kNative;
  return std::make_shared<onednn::Onednn>(options.threads > 0 ? options.threads : onednn::DefaultThreads(), pairs);
}

}  // namespace graphopt
