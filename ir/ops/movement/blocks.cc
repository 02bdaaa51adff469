#include "graphopt/ir/ops/blocks.h"

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/ops/common/along_axis.h"

namespace graphopt::ops {
namespace {

// Keeps the square of a block size from overflowing.
constexpr int64_t kMaxBlockSize = int64_t{1} << 28U;

absl::Status CheckBlocks(const InferContext& c, int64_t blocksize) {
  if (c.rank(0) != 4) return Invalid("it needs 4 axes, not ", c.type(0).ToString());
  return blocksize >= 1 && blocksize <= kMaxBlockSize ? absl::OkStatus() : Invalid("the block size is ", blocksize);
}

absl::StatusOr<Dim> DivideExactly(const Dim& dim, int64_t divisor) {
  if (dim.is_static() && dim.value() % divisor != 0) return Invalid(dim.value(), " is no multiple of ", divisor);
  return Dim::FloorDiv(dim, divisor);
}

absl::Status Shuffle(EvalContext& c, const Sizes& unfolded, const Sizes& permutation) {
  if (!c.result_type().is_static()) return Invalid("the result is too large");
  return c.Yield(Transposed(c.tensor(0).Reshaped(unfolded), permutation).Reshaped(c.result_sizes()));
}

}  // namespace

absl::Status DepthToSpace::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckBlocks(c, blocksize));
  const Dims& x = c.dims(0);
  ABSL_ASSIGN_OR_RETURN(const Dim channels, DivideExactly(x[1], blocksize * blocksize));
  return c.Yield(c.dtype(0), {x[0], channels, x[2] * blocksize, x[3] * blocksize});
}

absl::Status DepthToSpace::Evaluate(EvalContext& c) const {
  const Sizes& x = c.tensor(0).sizes();
  const int64_t channels = x[1] / (blocksize * blocksize);
  return mode == Mode::kDCR ? Shuffle(c, {x[0], blocksize, blocksize, channels, x[2], x[3]}, {0, 3, 4, 1, 5, 2})
                            : Shuffle(c, {x[0], channels, blocksize, blocksize, x[2], x[3]}, {0, 1, 4, 2, 5, 3});
}

absl::Status SpaceToDepth::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckBlocks(c, blocksize));
  const Dims& x = c.dims(0);
  ABSL_ASSIGN_OR_RETURN(const Dim height, DivideExactly(x[2], blocksize));
  ABSL_ASSIGN_OR_RETURN(const Dim width, DivideExactly(x[3], blocksize));
  return c.Yield(c.dtype(0), {x[0], x[1] * (blocksize * blocksize), height, width});
}

absl::Status SpaceToDepth::Evaluate(EvalContext& c) const {
  const Sizes& x = c.tensor(0).sizes();
  return Shuffle(c, {x[0], x[1], x[2] / blocksize, blocksize, x[3] / blocksize, blocksize},
                 mode == DepthToSpace::Mode::kDCR ? Sizes{0, 3, 5, 1, 2, 4} : Sizes{0, 1, 3, 5, 2, 4});
}

void RegisterBlockOps(OpRegistry& registry) { registry.Register<DepthToSpace, SpaceToDepth>(); }

}  // namespace graphopt::ops
