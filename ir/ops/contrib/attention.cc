// ONNX Runtime's attentions whose masks are added: Attention, QAttention and MultiHeadAttention.
#include "graphopt/ir/ops/attention.h"

#include <cmath>

#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/contrib/definition.h"
#include "ir/ops/layers/heads.h"

namespace graphopt::ops {
namespace {

// What the three share. A row that is masked altogether still has Softmax's weights.
struct MaskedAttention {
  struct Operands {
    // Queries, keys and values, with or without an axis of heads.
    Exprs parts;
    Expr mask;
    Expr bias;
    Expr past_keys;
    Expr past_values;
  };

  int64_t num_heads = 0;
  float scale = 0;
  float mask_filter_value = -10000;
  bool unidirectional = false;

  void SharedFields(FieldVisitor& f) {
    f("num_heads", num_heads), f("scale", scale), f("mask_filter_value", mask_filter_value);
    f("unidirectional", unidirectional);
  }

  // Whether each key takes part, as [batch, 1, queries or 1, keys]. A mask of one axis holds the ends of the entries'
  // keys, and their starts too if it is twice as long as the batch.
  static Expr Kept(Expr mask, Expr keys) {
    if (mask.rank() == 3) return (mask > 0).Unsqueezed({1});
    if (mask.rank() == 2) return (mask > 0).Unsqueezed({1, 2}).Apply(Expand{}, keys.Shape({2}));
    const Expr bounds = mask.CastTo(DType::kInt64), entries = keys.Places(0), batch = keys.Shape({0});
    const Expr has_starts = mask.Shape().Apply(Equal{}, batch * 2);
    const Expr starts = Select(has_starts, bounds.Apply(Gather{}, entries + Select(has_starts, batch, 0)), 0);
    return keys.Places(2).Apply(GreaterOrEqual{}, starts.Unsqueezed({1, 2, 3})) &
           (keys.Places(2) < bounds.Apply(Gather{}, entries).Unsqueezed({1, 2, 3}));
  }

  // Results: y, all keys, all values.
  absl::StatusOr<Exprs> Attend(const Call& call, const Operands& given) const {
    if (!given.past_keys != !given.past_values) return Invalid("past keys and past values must come together");
    const Expr queries = WithAxisOfHeads(given.parts[0], num_heads), keys = WithAxisOfHeads(given.parts[1], num_heads),
               values = WithAxisOfHeads(given.parts[2], num_heads);
    const auto after = [](Expr past, Expr recent) { return past ? Concatenate({past, recent}, 2) : recent; };
    const Expr all_keys = after(given.past_keys, keys), all_values = after(given.past_values, values);
    ABSL_RETURN_IF_ERROR(call.builder->status());
    Expr addend = given.bias;
    if (given.mask)
      addend = PlusIfPresent(Select(Kept(given.mask, all_keys), 0, keys.Operand(mask_filter_value)), addend);
    Attention op{.scale = scale == 0 ? std::nullopt : std::optional(scale), .zeroes_nan = 0};
    op.is_causal = unidirectional && !given.past_keys && queries.dims()[2] == keys.dims()[2];
    if (unidirectional && !op.is_causal) {
      // A single query sees all keys.
      const Expr past = all_keys.Shape({2}) - keys.Shape({2});
      const Expr is_later = (all_keys.Places(2) > queries.Places(2).Unsqueezed({1}) + past) & (queries.Shape({2}) > 1);
      addend = PlusIfPresent(Select(is_later, keys.Operand(-HUGE_VAL), 0), addend);
    }
    return Exprs{WithoutAxisOfHeads(queries.Apply(op, all_keys, all_values, addend)), all_keys, all_values};
  }
};

struct MultiHeadAttention : MaskedAttention {
  enum Operand : uint8_t { kQuery, kKey, kValue, kBias, kPadding, kScoreBias, kPastKey, kPastValue };

  void Fields(FieldVisitor& f) { SharedFields(f); }
  bool IsKnown() const { return num_heads > 0; }

  // Of [batch, sequence, heads, parts, size].
  static Expr PartOf(Expr packed, int64_t part) {
    const Expr heads = packed.Apply(Gather{3}, Expr(packed.builder(), packed.builder().Int(part)));
    return Reshaped(heads, {packed.Shape({0, 1}), packed.Shape({2}) * packed.Shape({4})});
  }

  absl::StatusOr<Exprs> Build(const Call& call) const {
    ABSL_RETURN_IF_ERROR(call.CheckRank(kQuery, "queries", {call[kKey] ? 3 : 5}));
    ABSL_RETURN_IF_ERROR(call[kValue] ? call.CheckRank(kKey, "keys", {3, 4}) : call.CheckRank(kKey, "keys", {5}));
    ABSL_RETURN_IF_ERROR(call.CheckRank(kValue, "values", {call[kKey] ? call[kKey].rank() : 3}));
    ABSL_RETURN_IF_ERROR(call.CheckRank(kPadding, "mask", {1, 2, 3}));
    Exprs parts = {call[kQuery], call[kKey], call[kValue]};
    if (!call[kKey]) {
      parts = {PartOf(call[kQuery], 0), PartOf(call[kQuery], 1), PartOf(call[kQuery], 2)};
    } else if (!call[kValue]) {
      parts = {call[kQuery], PartOf(call[kKey], 0), PartOf(call[kKey], 1)};
    }
    // Keys and values that come as heads have their bias already.
    const int biased = !call[kBias] ? 0 : (call[kValue] && call[kValue].rank() == 4 ? 1 : 3);
    Expr start = call[kQuery].Operand(Sizes{0});
    for (int i = 0; i < biased; ++i) {
      const Expr end = start + parts[i].Shape({2});
      parts[i] = parts[i] + call[kBias].Apply(Slice{}, std::exchange(start, end), end);
    }
    return Attend(call, {parts, call[kPadding], call[kScoreBias], call[kPastKey], call[kPastValue]});
  }
};

// These two project their input themselves, and stack keys and values in one cache.
template <bool kIsQuantized>
struct ProjectingAttention : MaskedAttention {
  Sizes qkv_hidden_sizes;
  bool do_rotary = false;
  bool past_present_share_buffer = false;

  void Fields(FieldVisitor& f) {
    SharedFields(f);
    f("qkv_hidden_sizes", qkv_hidden_sizes), f("do_rotary", do_rotary);
    f("past_present_share_buffer", past_present_share_buffer);
  }
  bool IsKnown() const { return num_heads > 0 && !do_rotary && !past_present_share_buffer; }

  absl::StatusOr<Exprs> Build(const Call& call) const {
    constexpr int kPadding = kIsQuantized ? 5 : 3, kPast = kIsQuantized ? 8 : 4;
    ABSL_RETURN_IF_ERROR(call.CheckRank(0, "input", {3}));
    ABSL_RETURN_IF_ERROR(call.CheckRank(kPadding, "mask", {1, 2, 3}));
    const Expr product = kIsQuantized ? ScaledProduct({call[0], call[1]}, {call[3], call[4]}, {call[6], call[7]})
                                      : call[0].Apply(MatMul{}, call[1]);
    const Expr widths = qkv_hidden_sizes.empty() ? Expr() : product.Operand(qkv_hidden_sizes);
    Operands operands{call.Several(Split{2}, {PlusIfPresent(product, call[2]), widths}, 3), call[kPadding],
                      kIsQuantized ? Expr() : call[5]};
    if (call[kPast]) {
      operands.past_keys = call[kPast].Apply(Gather{}, Expr(*call.builder, call.builder->Int(0)));
      operands.past_values = call[kPast].Apply(Gather{}, Expr(*call.builder, call.builder->Int(1)));
    }
    ABSL_ASSIGN_OR_RETURN(Exprs results, Attend(call, operands));
    if (call.num_results < 2) return results;
    return Exprs{results[0], Concatenate({results[1].Unsqueezed({0}), results[2].Unsqueezed({0})})};
  }
};

}  // namespace

std::vector<ContribOp> AttentionContribOps() {
  return {Define<MultiHeadAttention>("MultiHeadAttention", "rooooooo", 3),
          Define<ProjectingAttention<false>>("Attention", "rroooo", 2),
          Define<ProjectingAttention<true>>("QAttention", "rrrrroooo", 2)};
}

}  // namespace graphopt::ops
