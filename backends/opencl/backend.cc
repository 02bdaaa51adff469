#include "backends/opencl/backend.h"

#include <limits>

#include "backends/opencl/codegen/slice_sizes.h"
#include "backends/opencl/codegen/translation.h"
#include "backends/opencl/device/device.h"
#include "backends/opencl/kernels/kernels.h"
#include "graphopt/lowering/backend_passes.h"
#include "lowering/fusion/fused_ops.h"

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
  bool takes_symbolic_dims() const override { return true; }
  absl::Status Supports(const Node& node) const override { return HasKernel(node); }

  Pipeline Passes(Stage stage) const override {
    if (stage == Stage::kSymbolic)
      return {
          {{QuantizeWeightsPass(), PackWeightsPass(), DequantizeWeightsPass(), WidenFloatsPass(), PickEarlyPass()}}};
    if (stage == Stage::kSelection) return SelectionPasses();
    return {{{FoldSliceSizesPass()}}};
  }

  NodeLayouts Layouts(const Node& node) const override { return Kernels().Layouts(node); }

  absl::StatusOr<Kernel> Compile(const Node& node, WeightCache& weights) const override {
    ABSL_RETURN_IF_ERROR(device_.Open());
    ABSL_ASSIGN_OR_RETURN(const KernelRow* found, Kernels().ToCompile(node));
    const KernelRow& row = *found;
    for (const Value* operand : node.operands()) ABSL_RETURN_IF_ERROR(CheckSize(operand));
    for (const Value* result : node.results()) ABSL_RETURN_IF_ERROR(CheckSize(result));
    ABSL_ASSIGN_OR_RETURN(const std::optional<std::vector<Tensor>> folded, FoldedTables(node));
    for (Limits limits = device_.limits();;) {
      KernelBuilder builder(node, device_, limits, weights);
      if (folded) {
        for (const Tensor& table : *folded) builder.AddFoldedTable(table);
      } else if (row.tables) {
        for (const Table& table : row.tables(node)) builder.AddTableUploadedEachRun(table.ToTensor());
      }
      row.compile(node, builder);
      const int64_t needed = builder.needed_group_size().value_or(limits.max_group_size);
      if (needed >= limits.max_group_size) return std::move(builder).Finish();
      limits.max_group_size = needed;
    }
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
