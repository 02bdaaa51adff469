// ExtendCache, where it is no Append.
#include "ir/ops/movement/extend_cache.h"

#include "backends/onednn/kernels.h"

namespace graphopt::onednn {
namespace {

Kernel CompileExtendCache(const Node& node, const CompileContext& /*context*/) {
  const auto run = [node = &node, past = SizesOf(node.operand(0)), recent = SizesOf(node.operand(1)),
                    whole = SizesOf(node.result()), dtype = node.result()->type().dtype](const Buffers& buffers) {
    Tensor present = Tensor::Borrow(dtype, whole, buffers.results[0]);
    const absl::Status status = ops::ExtendCache::Fill(Tensor::Borrow(dtype, past, buffers.operands[0]),
                                                       Tensor::Borrow(dtype, recent, buffers.operands[1]),
                                                       absl::MakeSpan(buffers.operand<int64_t>(2), whole[0]), present);
    return status.ok() ? status : WithContext(node->Describe(), status);
  };
  return {.implementation = "copy", .run = run, .unread = {3}};
}

}  // namespace

KernelFamily ExtendCacheKernels() { return {{Ops<ops::ExtendCache>(), Always, nullptr, CompileExtendCache, true}}; }

}  // namespace graphopt::onednn
