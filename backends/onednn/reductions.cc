// Reductions over any axes, which are first brought together in memory. oneDNN's own fall to its reference kernel for
// most of them.
#include <algorithm>
#include <cmath>

#include "backends/onednn/kernels.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/rows.h"
#include "graphopt/ir/ops/pooling.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/lowering/layouts.h"
#include "ir/ops/axes.h"

namespace graphopt::onednn {
namespace {

std::optional<ops::Reduction> ReductionOf(const Node& node) {
  if (const auto* op = node.As<ops::ArgMax>()) return ops::Reduction{{op->axis}, op->keepdims};
  if (const auto* op = node.As<ops::ArgMin>()) return ops::Reduction{{op->axis}, op->keepdims};
  if (!node.Is<ops::GlobalAveragePool, ops::GlobalMaxPool>()) return ops::ResolveReduction(node);
  const Sizes axes = AllAxes(node.operand(0)->type().rank());
  return ops::Reduction{{axes.begin() + 2, axes.end()}};
}

absl::Status SupportsReduction(const Node& node) {
  const DType dtype = node.operand(0)->type().dtype;
  if (dtype != DType::kFloat32) return Unsupported("there is no kernel for ", Name(dtype));
  return ReductionOf(node) ? absl::OkStatus() : Unsupported("its axes are only known at run time");
}

NodeLayouts ReductionLayouts(const Node& node) {
  const auto [axes, keepdims] = *ReductionOf(node);
  const Sizes order = WithAxesTogether(AxisOrder(*node.operand(0)), axes);
  Sizes kept;
  for (const int64_t axis : order) {
    if (!Contains(axes, axis)) kept.push_back(axis - (std::ranges::lower_bound(axes, axis) - axes.begin()));
  }
  return {{order}, {keepdims ? order : kept}};
}

absl::StatusOr<Kernel> CompileFold(const Node& node, const Target& target) {
  const auto [outer, count, inner] = FoldAround(node.operand(0), ReductionOf(node)->axes);
  Fold fold = node.Is<ops::ReduceMax, ops::GlobalMaxPool>() ? Fold::kMax : Fold::kSum;
  if (node.Is<ops::ReduceMin>()) fold = Fold::kMin;
  const float scale = node.Is<ops::ReduceMean, ops::GlobalAveragePool>() ? 1.0F / static_cast<float>(count) : 1;
  const int threads = ThreadsFor(outer * count * inner * int64_t{sizeof(float)}, target.threads);
  if (inner == 1) {
    return Kernel{"reduce-rows", [=](const Buffers& buffers) {
                    ParallelFor(threads, outer, [&](int64_t begin, int64_t end, int) {
                      FoldRows(fold, buffers.operand(0) + begin * count, end - begin, count, scale,
                               buffers.result() + begin);
                    });
                    return absl::OkStatus();
                  }};
  }
  // Few long columns are folded in bands, and then the bands. Their number does not depend on the threads, so that the
  // result does not either.
  constexpr int64_t kBands = 8;
  const int64_t bands = outer < kBands && count >= 4 * kBands ? kBands : 1;
  const auto run = [=](const Buffers& buffers) {
    float* partial = bands > 1 ? static_cast<float*>(buffers.scratch) : buffers.result();
    ParallelFor(threads, outer * bands, [&](int64_t begin, int64_t end, int) {
      for (int64_t band = begin; band < end; ++band) {
        const int64_t first = count * band / bands;
        FoldColumns(fold, buffers.operand(0) + first * inner, count * (band + 1) / bands - first, inner, inner,
                    bands > 1 ? 1 : scale, partial + band * inner);
      }
    });
    for (int64_t i = 0; bands > 1 && i < outer; ++i) {
      FoldColumns(fold, partial + i * bands * inner, bands, inner, inner, scale, buffers.result() + i * inner);
    }
    return absl::OkStatus();
  };
  return Kernel{"reduce-columns", run, bands > 1 ? outer * bands * inner * int64_t{sizeof(float)} : 0};
}

absl::StatusOr<Kernel> CompileArgExtreme(const Node& node, const Target& target) {
  const auto [outer, count, inner] = FoldAround(node.operand(0), ReductionOf(node)->axes);
  const auto* largest = node.As<ops::ArgMax>();
  const bool takes_last = largest ? largest->select_last_index : node.As<ops::ArgMin>()->select_last_index;
  const float sign = largest ? 1 : -1;
  const int threads = ThreadsFor(outer * count * inner * int64_t{sizeof(float)}, target.threads);
  const auto search = [=](const float* x) {
    const int64_t step = takes_last ? -1 : 1;
    int64_t best = takes_last ? count - 1 : 0;
    for (int64_t i = best + step; i >= 0 && i < count && !std::isnan(x[best * inner]); i += step) {
      best = sign * x[i * inner] <= sign * x[best * inner] ? best : i;
    }
    return best;
  };
  return Kernel{"search", [=](const Buffers& buffers) {
                  ParallelFor(threads, outer * inner, [&](int64_t begin, int64_t end, int) {
                    for (int64_t i = begin; i < end; ++i) {
                      const int64_t start = inner == 1 ? i * count : i / inner * count * inner + i % inner;
                      buffers.result<int64_t>()[i] = search(buffers.operand(0) + start);
                    }
                  });
                  return absl::OkStatus();
                }};
}

}  // namespace

Lowerings ReductionLowerings() {
  return {{Ops<ops::ReduceSum, ops::ReduceMean, ops::ReduceMax, ops::ReduceMin, ops::GlobalAveragePool,
               ops::GlobalMaxPool>(),
           SupportsReduction, ReductionLayouts, CompileFold},
          {Ops<ops::ArgMax, ops::ArgMin>(), SupportsReduction, ReductionLayouts, CompileArgExtreme}};
}

}  // namespace graphopt::onednn
