#include "lowering/layout/caches.h"

#include <algorithm>

#include "graphopt/ir/builder.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/ops/attention.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/movement/extend_cache.h"

namespace graphopt {

absl::Status Append::Infer(InferContext& c) const {
  return c.has(kStarts) ? ops::ExtendCache{}.Infer(c) : ops::Concat{axis}.Infer(c);
}

absl::StatusOr<Values> Append::Decompose(const Node& node, Builder& b) const {
  return Values{b.Add(node.operand(kStarts) ? Operator(ops::ExtendCache{}) : ops::Concat{axis}, node.CopyOperands())};
}

absl::StatusOr<Values> Amend::Decompose(const Node& node, Builder& b) const {
  return Values{b.Add(scatter, node.CopyOperands())};
}

namespace {

bool IsOutput(const Use& use) { return use.user().is_return(); }

Rule AppendInPlace(const TakesPartOf& takes_part) {
  const Pattern past = Any(), recent = Any(), present = Op<ops::Concat, ops::ExtendCache>(past, recent);
  const auto append = [=](const Match& m, Builder& b) -> Rewrite {
    const auto* concat = m.root().As<ops::Concat>();
    const int64_t axis = concat ? concat->axis : ops::ExtendCache::kAxis;
    if ((concat && m.root().num_operands() != 2) || m[past]->producer() || m.type(past).dim(axis).is_static()) {
      return Refuse("it lengthens no input of changing length");
    }
    const auto uses = m[present]->uses();
    const auto attends = [&](const Use& use) { return takes_part(use.user(), *m[present], axis); };
    const auto copes = [&](const Use& use) { return IsOutput(use) || use.user().Is<ops::Shape>() || attends(use); };
    if (std::ranges::none_of(uses, IsOutput)) return Refuse("its result is no output");
    if (std::ranges::none_of(uses, attends) || !std::ranges::all_of(uses, copes)) {
      return Refuse("its result is not just read by kernels that follow its strides");
    }
    return b.Add(Append{axis}, m.root().CopyOperands());
  };
  return {"append-in-place", "New keys and values are written after those that the last run gave.", present, append};
}

Rule AmendInPlace() {
  const Pattern past = Any(), present = Op<ops::TensorScatter>(past);
  return {"amend-in-place", "New keys and values are written into a cache that an earlier run gave.", present,
          [=](const Match& m, Builder& b) -> Rewrite {
            if (m[past]->producer() || std::ranges::none_of(m[present]->uses(), IsOutput)) {
              return Refuse("it turns no input into an output");
            }
            return b.Add(Amend{m.attrs<ops::TensorScatter>(present)}, m.root().CopyOperands());
          }};
}

// [batch, sequence, heads * size] as [batch, heads, sequence, size].
Value* SplitHeads(Value* x, std::optional<int64_t> heads, Builder& b) {
  if (!heads) return x;
  const Sizes target = {0, 0, *heads, x->type().dim(2).value() / *heads};
  return b.Add(ops::Transpose{{0, 2, 1, 3}}, b.Add(ops::Reshape{}, x, b.Ints(target)));
}

Rewrite SplitAttentionCaches(const Match& m, Builder& b) {
  const Node& node = m.root();
  ops::Attention op = *node.As<ops::Attention>();
  if (!node.operand(kPastKeys) || node.operand(kKeyCounts)) return Refuse("it joins no past keys to new ones");
  if (op.left_window_size >= 0 || op.right_window_size >= 0 || node.num_results() > 3) {
    return Refuse("it has a window, or gives its scores");
  }
  const auto has_width = [](const Value* x) {
    return x->type().is_ranked() && x->type().dim(-1).is_static() && x->type().dim(-1) != 0;
  };
  if (!std::ranges::all_of(node.operands().first(3), has_width) || !has_width(node.result()))
    return Refuse("the size of its heads is unknown");
  const bool is_flat = std::exchange(op.q_num_heads, std::nullopt).has_value();
  const auto joined = [&](AttentionOperand past, AttentionOperand recent) {
    return b.Add(ops::Concat{2}, node.operand(past), SplitHeads(node.operand(recent), op.kv_num_heads, b));
  };
  Values operands = {SplitHeads(node.operand(kQueries), node.As<ops::Attention>()->q_num_heads, b),
                     joined(kPastKeys, kKeys), joined(kPastValues, kValues), node.operand(kMask)};
  op.kv_num_heads.reset();
  if (op.is_causal) {
    // The queries come after the past, and so at the end of this many keys.
    Value* count = b.Add(ops::Add{}, b.Add(ops::Shape{2, 3}, node.operand(kPastKeys)),
                         b.Add(ops::Shape{2, 3}, operands[kQueries]));
    operands.resize(kKeyCounts);
    operands.push_back(b.Add(ops::Expand{}, count, b.Add(ops::Shape{0, 1}, operands[kQueries])));
  }
  Value* result = b.Add(op, operands);
  if (is_flat) {
    result = b.Add(ops::Reshape{}, b.Add(ops::Transpose{{0, 2, 1, 3}}, result),
                   b.Ints({0, 0, node.result()->type().dim(2).value()}));
  }
  Values results = {result, operands[kKeys], operands[kValues]};
  results.resize(node.num_results());
  return results;
}

}  // namespace

Pass SplitAttentionCachesPass() {
  const std::string name = "split-attention-caches";
  const std::string description = "An attention's past keys and values are joined to its new ones by Concats.";
  return RewritePass(name, description, {{name, description, Op<ops::Attention>(), SplitAttentionCaches}});
}

Pass CachesInPlacePass(const TakesPartOf& takes_part) {
  return RewritePass(std::string(kCachesInPlace), "Has a decoder's caches take only what is new.",
                     {AppendInPlace(takes_part), AmendInPlace()});
}

}  // namespace graphopt
