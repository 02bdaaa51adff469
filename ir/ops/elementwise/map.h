// Inference and evaluation that all elementwise ops share.
#pragma once

#include <string_view>

#include "graphopt/ir/op_context.h"
#include "ir/types/numeric.h"

namespace graphopt::ops {

// Yields `dtype` in the shape that all operands broadcast to, with symbolic contents if the op `name` has a rule for
// them.
absl::Status InferBroadcast(InferContext& c, std::string_view name, DType dtype);

// The same for operands of one numeric type, which is the result's too unless the op is a predicate.
absl::Status InferMap(InferContext& c, std::string_view name, bool is_predicate = false);

// Computes `count` results from as many elements of each operand. An absent operand's pointer is null.
template <typename Wide>
using BlockKernel = absl::FunctionRef<void(const Wide* const* operands, Wide* results, int64_t count)>;

// Runs `kernel` over the first `count` operands, broadcast and converted to Wide a block at a time.
template <typename Wide>
Tensor MapBlocks(const EvalContext& c, int count, BlockKernel<Wide> kernel);

template <typename Wide, typename Formula>
absl::Status MapUnary(EvalContext& c, Formula formula) {
  return c.Yield(MapBlocks<Wide>(c, 1, [&](const Wide* const* in, Wide* out, int64_t count) {
    for (int64_t i = 0; i < count; ++i) out[i] = formula(in[0][i]);
  }));
}

template <typename Wide, typename Formula>
absl::Status MapBinary(EvalContext& c, Formula formula) {
  return c.Yield(MapBlocks<Wide>(c, 2, [&](const Wide* const* in, Wide* out, int64_t count) {
    for (int64_t i = 0; i < count; ++i) out[i] = formula(in[0][i], in[1][i]);
  }));
}

}  // namespace graphopt::ops
