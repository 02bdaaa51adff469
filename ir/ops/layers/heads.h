// Between [batch, sequence, heads * size] and [batch, heads, sequence, size].
#pragma once

#include <optional>

#include "graphopt/ir/ops/shape.h"
#include "ir/ops/common/expr.h"

namespace graphopt::ops {

inline Expr Reshaped(Expr x, const std::vector<Expr>& sizes) {
  return x.Apply(Reshape{.allowzero = true}, Concatenate(sizes));
}

// What has that axis already stays as it is.
inline Expr WithAxisOfHeads(Expr x, std::optional<int64_t> num_heads) {
  if (!x.value()->type().is_ranked() || x.rank() == 4) return x;
  const Expr count = x.Operand(Sizes{*num_heads});
  return Reshaped(x, {x.Shape({0, 1}), count, x.Shape({2}) / count}).Apply(Transpose{{0, 2, 1, 3}});
}

inline Expr WithoutAxisOfHeads(Expr x) {
  return Reshaped(x.Apply(Transpose{{0, 2, 1, 3}}), {x.Shape({0, 2}), x.Shape({1}) * x.Shape({3})});
}

}  // namespace graphopt::ops
