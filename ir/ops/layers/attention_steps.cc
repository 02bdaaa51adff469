// Attention in simpler ops. ONNX's own function takes the root of the scale and divides by the number of heads, so it
// has no answer for a negative scale or for no heads.
#include <algorithm>
#include <cmath>

#include "graphopt/ir/ops/attention.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/expr.h"
#include "ir/ops/layers/heads.h"

namespace graphopt::ops {
namespace {

// Keys or values with a head for each head of the queries, or with one for all.
Expr Repeated(Expr x, Expr queries) {
  if (x.dims()[1] == queries.dims()[1] || x.dims()[1] == 1) return x;
  const Expr ones = x.Operand(Sizes{1, 1});
  const Expr times = queries.Shape({1}) / x.Shape({1}).Apply(Max{}, Sizes{1});
  const Expr copies = x.Unsqueezed({2}).Apply(Expand{}, Concatenate({times, ones}));
  return Reshaped(copies, {x.Shape({0}), queries.Shape({1}), x.Shape({2, 3})});
}

// Each side takes the root of the scale, so that the product overflows no sooner than the scores do.
Expr Scores(Expr queries, Expr keys, std::optional<double> scale) {
  const Dim& depth = queries.dims()[3];
  if (!scale && depth.is_static()) scale = 1 / std::sqrt(depth.value());
  const Expr root = scale ? keys.Operand(std::sqrt(std::abs(*scale)))
                          : queries.Shape({3}).CastTo(DType::kFloat32).Apply(Pow{}, -0.25).CastTo(keys.dtype());
  return (queries * (scale && *scale < 0 ? -root : root)).Apply(MatMul{}, keys.Apply(Transpose{{0, 1, 3, 2}}) * root);
}

// The mask as an addend, with an element for each of `keys`.
Expr Addend(Expr mask, Expr keys) {
  const Expr hidden = keys.Operand(-HUGE_VAL);
  const Expr addend = mask.dtype() == DType::kBool ? Select(mask, 0, hidden) : mask.CastTo(keys.dtype());
  if (mask.rank() == 0) return addend.Apply(Expand{}, keys.Shape({2}));
  if (mask.dims().back() == keys.dims()[2]) return addend;
  const Expr missing = keys.Shape({2}) - mask.Shape({mask.rank() - 1});
  return addend.Apply(Pad{}, Concatenate({mask.Operand(Sizes(2 * mask.rank() - 1)), missing}), hidden);
}

// Which keys a query does not see because of where they are. Absent if there are none.
Expr OutOfSight(const Attention& op, const Node& node, Expr queries, Expr keys) {
  Builder& b = keys.builder();
  const Expr past(b, node.operand(kPastKeys));
  const Expr counts = node.operand(kKeyCounts) ? Expr(b, node.operand(kKeyCounts)).Unsqueezed({1, 2, 3}) : Expr();
  Expr hidden = counts ? keys.Places(2).Apply(GreaterOrEqual{}, counts) : Expr();
  if (!op.is_causal && op.left_window_size < 0 && op.right_window_size < 0) return hidden;

  // With a cache, the queries come after it or at the end of what is not padding.
  Expr own = queries.Places(2).Unsqueezed({1});
  if (past || counts) own = own + (past ? past.Shape({2}) : counts - queries.Shape({2}));
  const Expr ahead = keys.Places(2) - own;
  const auto hide = [&](Expr more) { hidden = hidden ? hidden.Apply(Or{}, more) : more; };
  if (op.is_causal || op.right_window_size >= 0) hide(ahead > Expr(b, b.Int(op.is_causal ? 0 : op.right_window_size)));
  if (op.left_window_size >= 0) hide(ahead < Expr(b, b.Int(-op.left_window_size)));
  return hidden;
}

}  // namespace

absl::StatusOr<Values> Attention::Decompose(const Node& node, Builder& b) const {
  for (const Value* operand : node.operands()) {
    if (operand && !operand->type().is_ranked()) return Unsupported("the rank of an operand is unknown");
  }
  const auto operand = [&](AttentionOperand index) { return Expr(b, node.operand(index)); };
  const auto after_past = [&](AttentionOperand past, AttentionOperand recent) {
    const Expr heads = WithAxisOfHeads(operand(recent), kv_num_heads);
    return operand(past) ? Concatenate({operand(past), heads}, 2) : heads.Apply(Identity{});
  };
  const Expr queries = WithAxisOfHeads(operand(kQueries), q_num_heads);
  const Expr keys = after_past(kPastKeys, kKeys), values = after_past(kPastValues, kValues);
  const DType dtype = queries.dtype();
  ABSL_RETURN_IF_ERROR(b.status());

  Expr bias = operand(kMask) ? Addend(operand(kMask), keys) : Expr();
  if (const Expr hidden = OutOfSight(*this, node, queries, keys)) {
    const Expr addend = Select(hidden, keys.Operand(-HUGE_VAL), 0);
    bias = bias ? bias + addend : addend;
  }
  const auto without_padding = [&](Expr x) {
    if (!operand(kKeyCounts)) return x;
    return Select(x.Places(2).Unsqueezed({1}) < operand(kKeyCounts).Unsqueezed({1, 2, 3}), x, 0);
  };
  const Expr product = Scores(queries, Repeated(without_padding(keys), queries), scale);
  const Expr capped = softcap > 0 ? (product / softcap).Apply(Tanh{}) * softcap : product;
  Expr scores = bias ? capped + bias : capped;
  if (operand(kVisible)) scores = Select(operand(kVisible), scores, operand(kFill));

  const auto softmax = [&](Expr x) {
    return x.CastTo(softmax_precision == DType::kUndefined ? dtype : softmax_precision).Apply(Softmax{3}).CastTo(dtype);
  };
  Expr weights;
  if (is_standard() && (operand(kMask) || operand(kKeyCounts) || left_window_size >= 0)) {
    // Softmax is kept from the rows that it would make NaN, which would reach the gradients.
    const Expr is_blind = bias.Apply(ReduceMax{}, Sizes{-1}).Apply(LessOrEqual{}, HidingLimit(dtype));
    weights = Select(is_blind, 0, softmax(capped + Select(is_blind, 0, bias)));
  } else {
    weights = softmax(scores);
    if (zeroes_nan.value_or(0) != 0) weights = Select(weights.Apply(IsNaN{}), 0, weights);
  }
  const Expr y = weights.Apply(MatMul{}, Repeated(without_padding(values).CastTo(dtype), queries));
  const Expr stages[] = {product, capped, scores, weights};
  return Values{(operand(kQueries).rank() == 4 ? y : WithoutAxisOfHeads(y)).value(), keys.value(), values.value(),
                stages[std::clamp<int64_t>(qk_matmul_output_mode, 0, 3)].value()};
}

}  // namespace graphopt::ops
