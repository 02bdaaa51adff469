#include "ir/ops/movement/extend_cache.h"

#include <cstring>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/along_axis.h"
#include "ir/ops/common/expr.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/ops/common/strided.h"

namespace graphopt::ops {

absl::Status ExtendCache::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 1));
  ABSL_RETURN_IF_ERROR(CheckRank(c, 1, "new keys", 4));
  ABSL_RETURN_IF_ERROR(CheckRank(c, 3, "positions", 1));
  ABSL_RETURN_IF_ERROR(CheckDims(c, 0, "past keys", WithAxis(c.dims(1), kAxis, Dim::Unknown())));
  ABSL_RETURN_IF_ERROR(CheckDims(c, 2, "lengths", {c.dims(1)[0]}));
  if (c.dtype(2) != DType::kInt64) return Invalid("the starts must be int64");
  return c.Yield(c.dtype(0), WithAxis(c.dims(1), kAxis, Dim::Max(c.dims(0)[kAxis], c.dims(3)[0])));
}

absl::Status ExtendCache::Fill(const Tensor& past, const Tensor& recent, absl::Span<const int64_t> starts,
                               Tensor& present) {
  const int64_t heads = present.size(1), length = present.size(kAxis), size = present.size(3);
  const int64_t had = past.size(kAxis), count = recent.size(kAxis);
  for (const int64_t start : starts) {
    if (start >= 0 && start <= had && start + count <= length) continue;
    return Invalid(count, " new keys cannot follow ", start, " of ", had, " past ones in a cache of length ", length);
  }
  if (present.num_elements() == 0) return absl::OkStatus();
  std::memset(present.mutable_data(), 0, present.num_bytes());
  for (int64_t head = 0; head < std::ssize(starts) * heads; ++head) {
    const int64_t start = starts[head / heads];
    if (start > 0) CopyElements(past, head * had * size, present, head * length * size, start * size);
    if (count > 0) CopyElements(recent, head * count * size, present, (head * length + start) * size, count * size);
  }
  return absl::OkStatus();
}

absl::Status ExtendCache::Evaluate(EvalContext& c) const {
  Tensor present = c.NewResult();
  ABSL_RETURN_IF_ERROR(Fill(c.tensor(0), c.tensor(1), c.tensor(2).values<int64_t>(), present));
  return c.Yield(std::move(present));
}

absl::StatusOr<Values> ExtendCache::Decompose(const Node& node, Builder& b) const {
  ABSL_RETURN_IF_ERROR(CheckRanked(node));
  const Expr past(b, node.operand(0)), recent(b, node.operand(1));
  const Expr had = past.Shape({kAxis}), count = recent.Shape({kAxis});
  const Expr length = had.Apply(Max{}, Expr(b, node.operand(3)).Shape());
  const Expr places = length.Operand(0).Apply(Range{}, length.Apply(Squeeze{}), 1).Unsqueezed({1});
  const Expr ahead = places - Expr(b, node.operand(2)).Unsqueezed({1, 2, 3});
  const Expr sources = Select(ahead < 0, places, had + ahead.Apply(Min{}, count));
  const Expr joined = Concatenate({past, recent}, kAxis).Apply(Pad{}, Sizes{0, 0, 0, 0, 0, 0, 1, 0});
  const Expr shape = Concatenate({recent.Shape({0, 1}), length, recent.Shape({3})});
  return Values{joined.Apply(GatherElements{kAxis}, sources.Apply(Expand{}, shape)).value()};
}

void RegisterExtendCacheOps(OpRegistry& registry) { registry.Register<ExtendCache>(); }

}  // namespace graphopt::ops
