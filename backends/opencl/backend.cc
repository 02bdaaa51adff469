#include "backends/opencl/backend.h"

#include <limits>

#include "backends/opencl/codegen/formulas.h"
#include "backends/opencl/codegen/slice_sizes.h"
#include "backends/opencl/device/device.h"
#include "backends/opencl/kernels/kernels.h"
#include "graphopt/lowering/backend_passes.h"

namespace graphopt {
namespace opencl {
namespace {

bool IsSupported(const Node& node) { return HasKernel(node).ok(); }

Pipeline SelectionPasses() {
  return {{{SelectKernelsPass(IsSupported), FuseEpiloguesPass(IsSupported), ClusterPass(CanJoinCluster)}}};
}

class OpenCl final : public Backend {
 public:
  OpenCl(const OpenClOptions& options, std::function<void(Limits&)> adjust) : device_(options, std::move(adjust)) {}

  std::string name() const override { return "opencl"; }
  const Device* device() const override { return &device_; }
  absl::Status Supports(const Node& node) const override {
    return AsWithTables(node) ? absl::OkStatus() : HasKernel(node);
  }

  Pipeline Passes(Stage stage) const override {
    if (stage == Stage::kSymbolic) return {{{DequantizeWeightsPass(), WidenFloatsPass()}}};
    if (stage == Stage::kSelection) return SelectionPasses();
    return {{{FoldSliceSizesPass()}}};
  }

  NodeLayouts Layouts(const Node& node) const override { return Kernels().Layouts(node); }

  absl::StatusOr<Kernel> Compile(const Node& node, WeightCache& weights) const override {
    ABSL_RETURN_IF_ERROR(device_.Open());
    for (const Value* operand : node.operands()) ABSL_RETURN_IF_ERROR(CheckSize(operand));
    for (const Value* result : node.results()) ABSL_RETURN_IF_ERROR(CheckSize(result));
    const WithTables* folded = AsWithTables(node);
    if (!folded) return Build(node, 0, weights);
    // A stale table would make a kernel read out of bounds, so this holds even where passes are not verified.
    ABSL_RETURN_IF_ERROR(folded->Verify(node));
    ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Graph> original, folded->Original(node));
    return Build(*original->last(), folded->num_tables, weights);
  }

 private:
  absl::Status CheckSize(const Value* value) const {
    // With room for a grid that is rounded up.
    constexpr int64_t kMostElements = std::numeric_limits<int32_t>::max() - (int64_t{1} << 20U);
    if (!value) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(device_.CheckBufferSize(CountOf(value) * ElementSize(value->type().dtype)));
    if (CountOf(value) <= kMostElements) return absl::OkStatus();
    return Unsupported("a tensor of ", CountOf(value), " elements is over this backend's limit of ", kMostElements,
                       "; use smaller inputs or another backend");
  }

  // The node that runs has `num_tables` operands after those of `node`.
  absl::StatusOr<Kernel> Build(const Node& node, int64_t num_tables, WeightCache& weights) const {
    const Lowering& lowering = *Kernels().Find(node);
    if (!lowering.compile) return absl::InternalError("no kernel was selected for it");
    KernelBuilder builder(node, device_, weights);
    for (int64_t i = 0; i < num_tables; ++i) builder.AddTableOperand();
    if (num_tables == 0 && lowering.tables) {
      for (const Table& table : lowering.tables(node)) builder.AddTableUploadedEachRun(table.values);
    }
    lowering.compile(node, builder);
    return std::move(builder).Finish();
  }

  ClDevice device_;
};

}  // namespace

std::shared_ptr<const Backend> BackendWithLimits(const OpenClOptions& options, std::function<void(Limits&)> adjust) {
  return std::make_shared<OpenCl>(options, std::move(adjust));
}

}  // namespace opencl

std::shared_ptr<const Backend> OpenClBackend(const OpenClOptions& options) {
  return opencl::BackendWithLimits(options, nullptr);
}

}  // namespace graphopt
