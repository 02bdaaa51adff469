// Reductions over any axes of a tensor in any layout. oneDNN's own fall to its reference kernel for most of them.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "backends/onednn/kernels.h"
#include "backends/onednn/norm/integer_reductions.h"
#include "backends/onednn/parallel.h"
#include "backends/onednn/simd/rows.h"
#include "graphopt/ir/ops/pooling.h"
#include "ir/ops/common/axes.h"
#include "lowering/layout/op_layouts.h"

namespace graphopt::onednn {
namespace {

absl::Status SupportsReduction(const Node& node) {
  const DType dtype = node.operand(0)->type().dtype;
  if (dtype != DType::kFloat32 && !IsIntegerReduction(node)) return Unsupported("there is no kernel for ", Name(dtype));
  return ReductionOf(node) ? absl::OkStatus() : Unsupported("its axes are only known at run time");
}

// Folds the middle axis of [outer, count, inner] down to `bands`. A task is one band of one strip of columns.
struct Stage {
  // A task reads about this many floats. That keeps its sums short, and leaves many tasks to share out.
  static constexpr int64_t kTaskFloats = int64_t{16} << 10U;
  static constexpr int64_t kMaxWidth = 1024;
  static constexpr int64_t kMinBand = 32;

  void Run(Fold fold, float scale, int threads, const float* x, float* y) const {
    threads = ThreadsFor(outer * count * inner * int64_t{sizeof(float)}, threads);
    ParallelFor(threads, outer * bands * strips, [&](int64_t begin, int64_t end, int) {
      if (inner == 1 && bands == 1) return FoldRows(fold, x + begin * count, end - begin, count, scale, y + begin);
      for (int64_t task = begin; task < end; ++task) {
        const int64_t band = task / strips, column = task % strips * width;
        const int64_t first = count * band / bands, rows = count * (band + 1) / bands - first;
        inner == 1 ? FoldRows(fold, x + first, 1, rows, scale, y + band)
                   : FoldColumns(fold, x + first * inner + column, rows, inner, std::min(width, inner - column), scale,
                                 y + band * inner + column);
      }
    });
  }

  int64_t outer;
  int64_t count;
  int64_t inner;
  int64_t width = std::min(inner, RoundUp(CeilDiv(inner, CeilDiv(inner, kMaxWidth)), 16));
  int64_t strips = CeilDiv(inner, width);
  int64_t bands = CeilDiv(count, std::max(kTaskFloats / width, kMinBand));
  // Of its result in the scratch memory, in floats.
  int64_t offset = 0;
};

// Each stage folds the longest run of reduced axes that is left, so only the first reads much. The stages do not depend
// on the threads, so the result does not either.
std::vector<Stage> StagesOf(const Value* x, const Sizes& axes) {
  // In the order of memory: kept and reduced in turn, from kept to kept.
  Sizes runs = {1};
  const Sizes sizes = SizesOf(x);
  for (const int64_t axis : AxisOrder(*x)) {
    if (sizes[axis] > 1 && Contains(axes, axis) != (runs.size() % 2 == 0)) runs.push_back(1);
    runs.back() *= sizes[axis];
  }
  runs.resize(std::max<size_t>(runs.size() | 1U, 3), 1);
  std::vector<Stage> stages;
  for (int64_t offset = 0; runs.size() > 1;) {
    auto longest = runs.begin() + 1;
    for (auto run = longest; run < runs.end(); run += 2) longest = *run > *longest ? run : longest;
    const auto product = [](auto begin, auto end) { return std::reduce(begin, end, int64_t{1}, std::multiplies()); };
    Stage& stage = stages.emplace_back(product(runs.begin(), longest), *longest, product(longest + 1, runs.end()));
    stage.offset = offset;
    offset += stage.outer * stage.bands * stage.inner;
    *longest = stage.bands;
    if (stage.bands > 1) continue;
    longest[-1] *= longest[1];
    runs.erase(longest, longest + 2);
  }
  return stages;
}

absl::StatusOr<Kernel> CompileFold(const Node& node, const CompileContext& context) {
  if (IsIntegerReduction(node)) return CompileIntegerReduction(node);
  const std::vector<Stage> stages = StagesOf(node.operand(0), ReductionOf(node)->axes);
  Fold fold = node.Is<ops::ReduceMax>() ? Fold::kMax : Fold::kSum;
  if (node.Is<ops::GlobalMaxPool>()) fold = Fold::kMaxOfNumbers;
  if (node.Is<ops::ReduceMin>()) fold = Fold::kMin;
  const int64_t count = CountOf(node.operand(0)) / CountOf(node.result());
  const float scale = node.Is<ops::ReduceMean, ops::GlobalAveragePool>() ? 1.0F / static_cast<float>(count) : 1;
  const auto run = [=, threads = context.threads](const Buffers& buffers) {
    const float* x = buffers.operand(0);
    for (const Stage& stage : stages) {
      const bool is_last = &stage == &stages.back();
      float* y = is_last ? buffers.result() : static_cast<float*>(buffers.scratch) + stage.offset;
      stage.Run(fold, is_last ? scale : 1, threads, x, y);
      x = y;
    }
    return absl::OkStatus();
  };
  return Kernel{stages[0].inner == 1 ? "reduce-rows" : "reduce-columns", run,
                stages.back().offset * int64_t{sizeof(float)}};
}

absl::StatusOr<Kernel> CompileArgExtreme(const Node& node, const CompileContext& context) {
  const auto [outer, count, inner] = FoldAround(node.operand(0), ReductionOf(node)->axes);
  const auto* largest = node.As<ops::ArgMax>();
  const bool takes_last = largest ? largest->select_last_index : node.As<ops::ArgMin>()->select_last_index;
  const float sign = largest ? 1 : -1;
  const int threads = ThreadsFor(outer * count * inner * int64_t{sizeof(float)}, context.threads);
  const auto search = [=](const float* x) {
    const int64_t step = takes_last ? -1 : 1;
    int64_t best = takes_last ? count - 1 : 0;
    float extreme = sign * x[best * inner];
    for (int64_t i = best + step; i >= 0 && i < count && !std::isnan(extreme); i += step) {
      // A branch, since it is seldom taken, and a selection would make each step wait for the one before.
      if (const float next = sign * x[i * inner]; !(next <= extreme)) [[unlikely]] {
        extreme = next;
        best = i;
      }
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

KernelFamily ReductionKernels() {
  return {{Ops<ops::ReduceSum, ops::ReduceMean, ops::ReduceMax, ops::ReduceMin, ops::GlobalAveragePool,
               ops::GlobalMaxPool>(),
           SupportsReduction, ReductionLayouts, ServingTwins<CompileFold>},
          {Ops<ops::ArgMax, ops::ArgMin>(), SupportsReduction, ReductionLayouts, CompileArgExtreme}};
}

}  // namespace graphopt::onednn
