#include "graphopt/ir/ops/attention.h"

#include <cmath>
#include <limits>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/expr.h"
#include "ir/ops/common/operand_checks.h"

namespace graphopt::ops {
namespace {

struct Heads {
  Dim batch;
  Dim count;
  Dim sequence;
  Dim size;
};

absl::StatusOr<Heads> SplitHeads(const Type& type, std::optional<int64_t> count) {
  const Dims& dims = type.dims();
  if (type.rank() == 4) return Heads{dims[0], dims[1], dims[2], dims[3]};
  if (type.rank() != 3) return Invalid(type.ToString(), " must have rank 3 or 4");
  if (!count) return Invalid(type.ToString(), " needs a number of heads");
  if (*count < 1 || (dims[2].is_static() && dims[2].value() % *count != 0)) {
    return Invalid(type.ToString(), " cannot form ", *count, " heads");
  }
  return Heads{dims[0], *count, dims[1], Dim::FloorDiv(dims[2], *count)};
}

bool Differ(const Dim& a, const Dim& b) { return a.Equals(b) == Answer::kNo; }

absl::Status CheckHeads(const InferContext& c, const Heads& query, const Heads& key, const Heads& value) {
  const bool groups_evenly = !query.count.is_static() || !key.count.is_static() || query.count == 0 ||
                             (key.count.value() > 0 && query.count.value() % key.count.value() == 0);
  if (!groups_evenly || Differ(query.size, key.size) || Differ(key.sequence, value.sequence) ||
      Differ(key.count, value.count) || Differ(query.batch, key.batch) || Differ(key.batch, value.batch)) {
    return Invalid("the queries ", ToString(c.dims(0)), ", keys ", ToString(c.dims(1)), " and values ",
                   ToString(c.dims(2)), " do not fit together");
  }
  return absl::OkStatus();
}

// `scores` are [batch, heads, queries, keys].
absl::Status CheckMasks(const InferContext& c, const Attention& op, const Dims& scores) {
  ABSL_RETURN_IF_ERROR(CheckBroadcastsTo(c, kMask, "mask", {scores[0], scores[1], scores[2], Dim::Unknown()}));
  if (c.has(kMask) && c.rank(kMask) > 0 && c.dims(kMask).back().AtMost(Dim::Max(scores[3], 1)) == Answer::kNo) {
    return Invalid("the mask of shape ", ToString(c.dims(kMask)), " is longer than the ", scores[3].ToString(),
                   " keys");
  }
  ABSL_RETURN_IF_ERROR(CheckDims(c, kKeyCounts, "numbers of keys", {scores[0]}));
  if (op.left_window_size < -1 || op.right_window_size < -1) return Invalid("a window size must be -1 or more");
  if (c.has(kVisible) != c.has(kFill) || (c.has(kVisible) && op.is_standard())) {
    return Invalid("it cannot have ", c.num_operands(), " operands");
  }
  ABSL_RETURN_IF_ERROR(CheckBroadcastsTo(c, kVisible, "selection", scores));
  return CheckBroadcastsTo(c, kFill, "fill", scores);
}

}  // namespace

double Attention::HidingLimit(DType dtype) {
  constexpr double kLowestFloat16 = -65504;
  if (dtype == DType::kFloat16) return kLowestFloat16;
  return dtype == DType::kFloat32 ? std::numeric_limits<float>::lowest() : -HUGE_VAL;
}

// Before opset 25 the numbers of heads were allowed beside an axis of heads, and ignored.
void Attention::Normalize(const InferContext& c) {
  if (c.has(kQueries) && c.type(kQueries).is_ranked() && c.rank(kQueries) == 4)
    q_num_heads = kv_num_heads = std::nullopt;
}

absl::Status Attention::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 1));
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 2, 2));
  ABSL_RETURN_IF_ERROR(CheckRank(c, 1, "keys", c.rank(0)));
  ABSL_RETURN_IF_ERROR(CheckRank(c, 2, "values", c.rank(0)));
  ABSL_ASSIGN_OR_RETURN(const Heads query, SplitHeads(c.type(0), q_num_heads));
  ABSL_ASSIGN_OR_RETURN(const Heads key, SplitHeads(c.type(1), kv_num_heads));
  ABSL_ASSIGN_OR_RETURN(const Heads value, SplitHeads(c.type(2), kv_num_heads));
  ABSL_RETURN_IF_ERROR(CheckHeads(c, query, key, value));
  if (c.has(4) != c.has(5)) return Invalid("past keys and past values must come together");
  ABSL_RETURN_IF_ERROR(CheckDims(c, 4, "past keys", {key.batch, key.count, Dim::Unknown(), key.size}));
  const Dim past = c.has(4) ? c.dims(4)[2] : 0;
  ABSL_RETURN_IF_ERROR(CheckDims(c, 5, "past values", {value.batch, value.count, past, value.size}));
  const Dim total = past + key.sequence;
  ABSL_RETURN_IF_ERROR(CheckMasks(c, *this, {query.batch, query.count, query.sequence, total}));
  // See HidingLimit and softcap. Only a node with constant queries could be folded.
  const bool adds_floats = c.has(kMask) && c.dtype(kMask) != DType::kBool;
  if (c.constant(kQueries) && is_standard() && (adds_floats || softcap < 0)) c.Dispute();
  return c.YieldAll({{c.dtype(0), c.rank(0) == 4 ? Dims{query.batch, query.count, query.sequence, value.size}
                                                 : Dims{query.batch, query.sequence, query.count * value.size}},
                     {c.dtype(1), Dims{key.batch, key.count, total, key.size}},
                     {c.dtype(2), Dims{value.batch, value.count, total, value.size}},
                     {c.dtype(0), Dims{query.batch, query.count, query.sequence, total}}});
}

void Attention::Cost(CostContext& c) const {
  // Each element of the queries, and of the result, meets every key once: the new ones and those of the past.
  for (const int keys : {1, 4}) {
    if (!c.operands().has(keys)) continue;
    c.AddProducts(c.dims(0), c.dims(keys, -2, -1));
    c.AddProducts(c.result_dims(), c.dims(keys, -2, -1));
  }
}

absl::Status RotaryEmbedding::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 2));
  ABSL_ASSIGN_OR_RETURN(const Heads heads, SplitHeads(c.type(0), num_heads));
  const Dim rotated = rotary_embedding_dim == 0 ? heads.size : rotary_embedding_dim;
  if (rotary_embedding_dim < 0 || rotated.AtMost(heads.size) == Answer::kNo ||
      (rotated.is_static() && rotated.value() % 2 != 0)) {
    return Invalid(rotated.ToString(), " elements of a head of ", heads.size.ToString(), " cannot be rotated in pairs");
  }
  ABSL_RETURN_IF_ERROR(CheckRank(c, 1, "cosines", c.has(3) ? 2 : 3));
  ABSL_RETURN_IF_ERROR(CheckDims(c, 2, "sines", c.dims(1)));
  ABSL_RETURN_IF_ERROR(CheckRank(c, 3, "positions", 2));
  return c.Yield(c.dtype(0), c.dims(0));
}

// ONNX's own definition reshapes in ways that fail on an empty tensor.
absl::StatusOr<Values> RotaryEmbedding::Decompose(const Node& node, Builder& b) const {
  if (!node.operand(0)->type().is_ranked()) return Unsupported("the rank of its input is unknown");
  const Expr given(b, node.operand(0));
  const bool is_flat = given.rank() == 3;
  Expr x = given;
  if (is_flat) {
    const Expr count = x.Operand(Sizes{*num_heads});
    x = x.Apply(Reshape{.allowzero = true}, Concatenate({x.Shape({0, 1}), count, x.Shape({2}) / count}));
  }
  const Expr size = x.Shape({3}), zero = x.Operand(Sizes{0}), one = x.Operand(Sizes{1});
  const Expr rotated = rotary_embedding_dim == 0 ? size : x.Operand(Sizes{rotary_embedding_dim});
  const Expr pairs = rotated / x.Operand(Sizes{2});
  const auto cut = [](Expr data, Expr start, Expr end) { return data.Apply(Slice{}, start, end, Sizes{3}); };
  const auto every_other = [&](Expr start) { return x.Apply(Slice{}, start, rotated, Sizes{3}, Sizes{2}); };
  const auto table = [&](int operand) {
    Expr angles(b, node.operand(operand));
    if (node.operand(3)) angles = angles.Apply(Gather{}, Expr(b, node.operand(3)));
    return cut(angles.Unsqueezed({is_flat ? 2 : 1}), zero, pairs);
  };
  const Expr cos = table(1), sin = table(2);
  const Expr first = interleaved ? every_other(zero) : cut(x, zero, pairs);
  const Expr second = interleaved ? every_other(one) : cut(x, pairs, rotated);
  const Expr real = cos * first - sin * second, imaginary = sin * first + cos * second;
  Expr y = interleaved ? Concatenate({real.Unsqueezed({4}), imaginary.Unsqueezed({4})}, 4)
                             .Apply(Reshape{.allowzero = true}, Concatenate({x.Shape({0, 1, 2}), rotated}))
                       : Concatenate({real, imaginary}, 3);
  if (rotary_embedding_dim != 0) y = Concatenate({y, cut(x, rotated, size)}, 3);
  return Values{(is_flat ? y.ReshapedLike(given) : y).value()};
}

void RegisterAttentionOps(OpRegistry& registry) { registry.Register<Attention, RotaryEmbedding>(); }

}  // namespace graphopt::ops
