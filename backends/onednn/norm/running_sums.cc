// CumSum.
#include <algorithm>

#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"
#include "ir/ops/common/along_axis.h"
#include "ir/ops/math/cumulative.h"

namespace graphopt::onednn {
namespace {

absl::Status SupportsCumSum(const Node& node) {
  const DType dtype = node.result()->type().dtype;
  if (dtype != DType::kFloat32 && dtype != DType::kInt64 && dtype != DType::kInt32) {
    return Unsupported("there is no kernel for ", Name(dtype));
  }
  return KnownAxes(node.operand(1), node.result()->type().rank()) ? absl::OkStatus()
                                                                  : Unsupported("its axis is computed");
}

// Floats are summed as doubles, since every rounding would stay in all later sums. Unsigned integers wrap around.
template <typename T, typename Sum>
Kernel RunningSums(const Node& node, const CompileContext& context) {
  // The lines that lie side by side, and are summed together.
  static constexpr int64_t kLines = 64;
  const AroundAxis view(SizesOf(node.result()), KnownAxes(node.operand(1), node.result()->type().rank())->front());
  const int threads = ThreadsFor(2 * CountOf(node.result()) * int64_t{sizeof(T)}, context.threads);
  const auto run = [view, threads, op = *node.As<ops::CumSum>()](const Buffers& buffers) {
    const int64_t groups = CeilDiv(view.inner, kLines);
    // A line alone has a constant `lines`, which keeps its sum in a register.
    const auto sum_lines = [&](int64_t job, auto lines) {
      const int64_t first = view.Offset(job / groups, 0, job % groups * kLines);
      Sum sums[kLines];
      std::fill_n(sums, int64_t{lines}, 0);
      for (int64_t step = 0; step < view.length; ++step) {
        const int64_t at = first + (op.reverse ? view.length - 1 - step : step) * view.inner;
        for (int64_t line = 0; line < lines; ++line) {
          const Sum before = std::exchange(sums[line], sums[line] + buffers.operand<T>(0)[at + line]);
          buffers.result<T>()[at + line] = static_cast<T>(op.exclusive ? before : sums[line]);
        }
      }
    };
    ParallelFor(threads, view.outer * groups, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t job = begin; job < end; ++job) {
        view.inner == 1 ? sum_lines(job, std::integral_constant<int64_t, 1>())
                        : sum_lines(job, std::min(kLines, view.inner - job % groups * kLines));
      }
    });
    return absl::OkStatus();
  };
  return {.implementation = "running-sum", .run = run, .may_overwrite = {0}, .unread = {1}};
}

Kernel CompileCumSum(const Node& node, const CompileContext& context) {
  const DType dtype = node.result()->type().dtype;
  if (dtype == DType::kFloat32) return RunningSums<float, double>(node, context);
  return dtype == DType::kInt64 ? RunningSums<uint64_t, uint64_t>(node, context)
                                : RunningSums<uint32_t, uint32_t>(node, context);
}

}  // namespace

KernelFamily RunningKernels() { return {{Ops<ops::CumSum>(), SupportsCumSum, nullptr, CompileCumSum}}; }

}  // namespace graphopt::onednn
