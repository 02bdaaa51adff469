#include "ir/ops/movement/tensor_scatter.h"

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/ops/common/along_axis.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/ops/common/strided.h"

namespace graphopt::ops {

void TensorScatter::Normalize(const InferContext& c) { c.NormalizeAxis(axis); }

absl::Status TensorScatter::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(c.CheckAxis(axis));
  if (axis == 0) return Invalid("axis 0 is the batch");
  if (Contradict({c.dtype(0), WithAxis(c.dims(0), axis, Dim::Unknown())}, c.type(1)) ||
      c.type(1).dim(axis).AtMost(c.type(0).dim(axis)) == Answer::kNo) {
    return Invalid("the update ", c.type(1).ToString(), " does not fit the cache ", c.type(0).ToString());
  }
  if (c.has(2) && (!IsInteger(c.dtype(2)) || Product(c.dims(2)).Equals(c.type(0).dim(0)) == Answer::kNo))
    return Invalid("operand 2 must hold ", c.type(0).dim(0).ToString(), " integers, not ", c.type(2).ToString());
  return c.Yield(c.dtype(0), c.dims(0));
}

absl::StatusOr<std::vector<TensorScatter::Move>> TensorScatter::Moves(const Sizes& cache, const Sizes& update,
                                                                      absl::Span<const int64_t> starts) const {
  std::vector<Move> moves;
  if (Contains(update, 0)) return moves;
  const AroundAxis from(update, axis), to(cache, axis);
  for (int64_t before = 0; before < from.outer; ++before) {
    const int64_t start = starts.empty() ? 0 : starts[before / (from.outer / update[0])];
    if (mode == Mode::kLinear && (start < 0 || start > to.length - from.length)) {
      return Invalid("the write index ", start, " is out of range");
    }
    const int64_t place = (start % to.length + to.length) % to.length, fits = std::min(from.length, to.length - place);
    moves.push_back({from.Offset(before, 0), to.Offset(before, place), fits * from.inner});
    if (fits < from.length)
      moves.push_back({from.Offset(before, fits), to.Offset(before, 0), (from.length - fits) * from.inner});
  }
  return moves;
}

absl::Status TensorScatter::Evaluate(EvalContext& c) const {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Move> moves,
                        Moves(c.tensor(0).sizes(), c.tensor(1).sizes(), c.has(2) ? c.tensor(2).ToInts() : Sizes{}));
  Tensor cache = Duplicate(c.tensor(0));
  for (const auto [from, to, count] : moves) CopyElements(c.tensor(1), from, cache, to, count);
  return c.Yield(std::move(cache));
}

}  // namespace graphopt::ops
