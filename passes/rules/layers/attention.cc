// Rules that recognise attention. The first takes the two products and what is between them; the others each let the
// new op take over more of what is around it.
#include "graphopt/ir/ops/attention.h"

#include <cmath>

#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/placement.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/passes/rule.h"
#include "ir/ops/common/expr.h"
#include "passes/rules/arithmetic.h"
#include "passes/rules/layers/attention_masks.h"
#include "passes/rules/movement/repeats.h"

namespace graphopt {
namespace {

using ops::Add;
using ops::Attention;
using ops::Div;
using ops::Mul;
using ops::Where;

// `scores`, with or without a mask added to them or some of them replaced.
Pattern Masked(const Pattern& scores) {
  return OneOf({Op<Add>(scores, Any()), Op<Where>(Any(), scores, Any()), Op<Where>(Any(), Any(), scores), scores})
      .Ranked()
      .UsedOnce();
}

// Takes the constant factors off `value`, and multiplies `scale` by them.
Value* WithoutScale(Value* value, double& scale) {
  while (value->producer() && value->producer()->Is<Mul, Div>()) {
    const Node& node = *value->producer();
    const int index = node.Is<Mul>() && node.operand(0)->constant() ? 0 : 1;
    const Tensor* constant = node.operand(index)->constant();
    const double factor = constant ? constant->UniformValue().value_or(0) : 0;
    if (!std::isnormal(factor) || !BroadcastsTo(constant->type(), node.operand(1 - index)->type())) break;
    scale *= node.Is<Mul>() ? factor : 1 / factor;
    value = node.operand(1 - index);
  }
  return value;
}

// Operands of rank 3 have one head.
absl::Status CheckHeads(const Type& queries, const Type& keys, const Type& values, const Type& weights) {
  const int rank = queries.rank();
  if ((rank != 3 && rank != 4) || keys.rank() != rank || values.rank() != rank || weights.rank() != rank) {
    return Invalid("the operands are not all of rank 3 or all of rank 4");
  }
  if (rank == 4 && (keys.dim(1) != values.dim(1) || (keys.dim(1) != weights.dim(1) && keys.dim(1) != 1))) {
    return Invalid("the numbers of heads are not known to fit");
  }
  return absl::OkStatus();
}

// The size that an axis, counted from the end, gets by being broadcast against the same axis of `others`.
struct Stretch {
  int axis;
  Dim size;
  Values others;

  // As a vector of one.
  Value* Build(Builder& b) const {
    if (size.is_static()) return b.Ints({size.value()});
    Value* line = b.Int(0);
    for (Value* other : others) {
      if (!other || other->type().rank() < -axis || other->type().dim(axis) == 1) continue;
      Value* own = b.Add(ops::Shape{axis, axis + 1}, other);
      if (other->type().dim(axis) == size) return own;
      line = b.Add(ops::Expand{}, line, own);
    }
    return b.Add(ops::Shape{}, line);
  }
};

// Attention broadcasts only its masks. So this expands `x` unless it is known to have these sizes: a copy that goes
// away once the sizes are known. Null where that is sure to multiply the work.
Value* Stretched(Value* x, std::vector<Stretch> stretches, Builder& b) {
  std::erase_if(stretches, [&](const Stretch& stretch) { return x->type().dim(stretch.axis) == stretch.size; });
  if (stretches.empty()) return x;
  Values shape(x->type().rank(), b.Ints({1}));
  for (const Stretch& stretch : stretches) {
    if (x->type().dim(stretch.axis).is_static()) return nullptr;
    shape.end()[stretch.axis] = stretch.Build(b);
  }
  return b.Add(ops::Expand{}, x, b.Add(ops::Concat{0}, shape));
}

// A mask that has fewer elements than there are keys would hide the others. It also gets a row for each of `queries`,
// if those are given.
Value* WithRows(Value* mask, Value* queries, Value* keys, Builder& b) {
  if (!mask) return nullptr;
  const Type& type = mask->type();
  const bool has_rows = !queries || (type.rank() >= 2 && type.dim(-2) == queries->type().dim(-2));
  if (has_rows && type.rank() >= 1 && type.dim(-1) == keys->type().dim(-2)) return mask;
  Value* lengths = b.Add(ops::Shape{-2, -1}, keys);
  if (queries) lengths = b.Add(ops::Concat{0}, b.Add(ops::Shape{-2, -1}, queries), lengths);
  return b.Add(ops::Expand{}, mask, lengths);
}

bool RepeatsHeads(const Value& heads) {
  const std::optional<Repeats> repeats = FindRepeats(heads);
  return repeats && repeats->rank == 4 && repeats->axis == 1;
}

// What weights of 0 make of `values`: one row that is 0, or NaN in a column that is not finite.
Expr Unweighted(Expr values) {
  const auto zeros_of = [](Expr heads) {
    const Expr mean = heads.Mean({heads.rank() - 2});
    return mean - mean;
  };
  if (!values.dims()[1].is_static() || !RepeatsHeads(*values.value())) return zeros_of(values);
  // Nothing else will read the repeated heads.
  const Repeats repeats = *FindRepeats(*values.value());
  return zeros_of({values.builder(), repeats.Entries(values.builder())}).Apply(ops::Gather{1}, repeats.Indices());
}

// A spelled-out attention whose keys are no longer transposed.
struct Parts {
  Attention op;
  Value* queries = nullptr;
  Value* keys = nullptr;
  Value* values = nullptr;
  // The values as the model has them, before any Expand.
  Value* given_values = nullptr;
  AttentionMasks masks;
  bool zeroes_nan = false;
  bool wants_rows = false;

  // A mask of rank 3 beside operands of rank 3 starts with the batch.
  Value* Aligned(Value* mask, Builder& b) const {
    const bool lacks_heads = mask && mask->type().rank() == 3 && queries->type().rank() == 3;
    return lacks_heads ? b.Add(ops::Unsqueeze{}, mask, b.Ints({1})) : mask;
  }
};

Rewrite AsBackendOp(Parts parts, Builder& b) {
  parts.op.zeroes_nan = parts.zeroes_nan;
  Values operands = {parts.queries, parts.keys, parts.values};
  operands.resize(kFill + 1);
  operands[kMask] = parts.Aligned(WithRows(parts.masks.addend, nullptr, parts.keys, b), b);
  operands[kVisible] = parts.Aligned(WithRows(parts.masks.visible, nullptr, parts.keys, b), b);
  operands[kFill] = parts.Aligned(parts.masks.fill, b);
  return b.Add(parts.op, std::move(operands));
}

Rewrite AsStandardOp(Parts parts, Builder& b) {
  if (parts.masks.visible) return Refuse("a mask replaces scores, and ONNX's op only adds to them");
  // The op takes the root of its scale.
  if (*parts.op.scale < 0) parts.queries = b.Add(ops::Neg{}, parts.queries);
  parts.op.scale = std::abs(*parts.op.scale);
  Value* mask = parts.masks.addend ? WithoutLowest(parts.masks.addend, b) : nullptr;
  mask = parts.Aligned(WithRows(mask, parts.wants_rows ? parts.queries : nullptr, parts.keys, b), b);
  Value* y = b.Add(parts.op, parts.queries, parts.keys, parts.values, mask);
  if (!parts.zeroes_nan) return y;
  // A row of weights is NaN as a whole, and then so is its row of the result, which is the smaller tensor.
  Value* unweighted = Unweighted({b, parts.given_values}).value();
  return b.Add(Where{}, b.Add(ops::IsNaN{}, y), unweighted, y);
}

Rule RecognizeAttention(Rewrite (*build)(Parts, Builder&)) {
  const Pattern queries = NarrowFloats(), keys = Any().Ranked(), values = Any().Ranked();
  const Pattern product = Op<ops::MatMul>(queries, keys).Ranked();
  const Pattern scaled = Maybe<Mul, Div>(product.UsedOnce(), Uniform()).UsedOnce();
  const Pattern bounded = Op<ops::Tanh>(scaled).UsedOnce(),
                capped = OneOf({Op<Mul>(bounded, Uniform()).UsedOnce(), scaled});
  const Pattern masked = Masked(capped), scores = Masked(masked);
  const Pattern softmax = Op<ops::Softmax>(Maybe<ops::Cast>(scores));
  // PyTorch gives zeros for a query that may see no key.
  const Pattern guarded = Op<Where>(Op<ops::IsNaN>(softmax), Number(0), softmax);
  const Pattern weights = OneOf({guarded, softmax.UsedOnce()}).Ranked();
  const Pattern y = Op<ops::MatMul>(Maybe<ops::Cast>(weights).UsedOnce(), values).Ranked();
  return {"recognize-attention", "softmax(Q @ K' * scale + mask) @ V is Attention, also with a soft cap.", y,
          [=](const Match& m, Builder& b) -> Rewrite {
            const absl::Status heads = CheckHeads(m.type(queries), m.type(keys), m.type(values), m.type(weights));
            if (!heads.ok()) return Refuse(heads.message());
            const int rank = m.type(queries).rank();
            if (m.attrs<ops::Softmax>(softmax).axis != rank - 1) return Refuse("the Softmax is not over the keys");
            if (m[guarded] && m[softmax]->num_uses() != 2) return Refuse("the weights have another use");
            if (m.type(weights).dims() != m.type(scores).dims()) return Refuse("a constant may enlarge the weights");
            const DType dtype = m.type(queries).dtype, precision = m.type(softmax).dtype;
            if (m.type(values).dtype != dtype || (precision != dtype && precision != DType::kFloat32)) {
              return Refuse("the casts are not to float32 and back");
            }
            double scale = 1;
            if (WithoutScale(m[scaled], scale) != m[product])
              return Refuse("the scale is 0, or may enlarge the scores");
            Value* q = WithoutScale(m[queries], scale);
            Value* k = WithoutScale(m[keys], scale);
            double cap = 1;
            if (m[bounded] && (WithoutScale(m[capped], cap) != m[bounded] || cap < 0))
              return Refuse("the cap is not positive, or may enlarge the scores");
            scale *= cap;
            if (!std::isnormal(static_cast<float>(scale))) return Refuse("the scale is out of range");

            Parts parts{.op = {.scale = static_cast<float>(scale), .softcap = m[bounded] ? static_cast<float>(cap) : 0},
                        .zeroes_nan = m[guarded] != nullptr,
                        .wants_rows = m.target().spellings.attention_masks_have_rows};
            if (rank == 3) parts.op.q_num_heads = parts.op.kv_num_heads = 1;
            if (precision != dtype) parts.op.softmax_precision = precision;
            AttentionMasks& masks = parts.masks;
            if (m[masked] != m[capped]) masks.Extend(m.node(masked), m[capped], b);
            if (m[scores] != m[masked]) masks.Extend(m.node(scores), m[masked], b);

            const Values all = {q, k, masks.addend, masks.visible, masks.fill, m[values]};
            const Stretch batch{-rank, m.type(y).dim(0), all}, count{-3, m.type(y).dim(-3), all};
            const Stretch rows{-2, m.type(y).dim(-2), {q, masks.addend, masks.visible, masks.fill}};
            // A mask that enlarged the scores along the keys would make them as long as the values.
            const bool keeps_length = m.type(weights).dim(-1) == m.type(keys).dim(-1);
            const Stretch length{-2, keeps_length ? m.type(keys).dim(-1) : m.type(values).dim(-2), {m[values]}};
            Value* upright = b.Add(ops::Transpose{rank == 3 ? Sizes{0, 2, 1} : Sizes{0, 1, 3, 2}}, k);
            parts.queries = Stretched(q, {batch, count, rows}, b);
            parts.keys = Stretched(upright, {batch, length}, b);
            parts.values = Stretched(m[values], {batch}, b);
            if (!parts.queries || !parts.keys || !parts.values) return Refuse("an operand may be broadcast");
            if (!m[values]->producer() && (parts.keys != upright || parts.values != m[values])) {
              return Refuse("a cache may be broadcast, and would be copied in each step");
            }
            parts.given_values = m[values];
            return build(parts, b);
          }};
}

// The lowest finite float does not: that key wins where the scores of the others are minus infinity.
bool Hides(double addend) { return addend == -HUGE_VAL; }

Pattern MaskedScore() {
  return Uniform().Where([](const Value& value) { return Hides(value.constant()->DoubleAt(0)); }, "be minus infinity");
}

// Whether query i sees the keys up to i and no others.
bool IsCausal(const Tensor& mask) {
  if (mask.rank() < 2 || !IsFloat(mask.dtype()) || mask.num_elements() != mask.size(-2) * mask.size(-1)) return false;
  for (int64_t index = 0; index < mask.num_elements(); ++index) {
    const bool sees = index % mask.size(-1) <= index / mask.size(-1);
    if (sees ? mask.DoubleAt(index) != 0 : !Hides(mask.DoubleAt(index))) return false;
  }
  return true;
}

// An Attention with no cache and no result but the first.
Pattern PlainAttention(const Pattern& keys, const Pattern& values, const Pattern& mask) {
  const auto is_plain = [](const Value& y) {
    return !y.producer()->operand(kPastKeys) && !y.producer()->operand(kKeyCounts) && y.producer()->num_results() == 1;
  };
  return Op<Attention>(Any().Ranked(), keys, values, mask).Where(is_plain, "have no cache and one result");
}

Rule RecognizeCausalMask() {
  const auto filled = [](const Pattern& number) { return OneOf({Op<ops::Expand>(number), number}); };
  const auto is_lower = [](const Value& value) { return !value.ProducedBy<ops::Trilu>()->upper; };
  const auto is_upper = [](const Value& value) { return value.ProducedBy<ops::Trilu>()->upper; };
  const Pattern lower = Op<ops::Trilu>(filled(Number(1)), Number(0).OrAbsent()).Where(is_lower, "keep the lower half");
  const Pattern mask =
      OneOf({Const().Where([](const Value& value) { return IsCausal(*value.constant()); }, "hide just the later keys"),
             Op<Where>(Op<ops::Equal>(lower, Number(0)), MaskedScore(), Number(0)),
             Op<Where>(lower, Number(0), MaskedScore()),
             Op<ops::Trilu>(filled(MaskedScore()), Number(1)).Where(is_upper, "keep the upper half")})
          .Ranked();
  const Pattern keys = Any().Ranked(), values = Any();
  return {"recognize-causal-mask", "A mask that hides the later keys from each query is is_causal.",
          PlainAttention(keys, values, mask), [=](const Match& m, Builder& b) -> Rewrite {
            if (m.root().operand(kVisible)) return Refuse("another mask replaces scores");
            Value* queries = m.root().operand(kQueries);
            const Type& triangle = m.type(m[lower] ? lower : mask);
            if (!triangle.is_ranked() || triangle.rank() < 2 || triangle.dim(-2) != queries->type().dim(-2) ||
                triangle.dim(-1) != m.type(keys).dim(-2)) {
              return Refuse("the triangle may be broadcast");
            }
            Attention attention = *m.root().As<Attention>();
            attention.is_causal = true;
            return b.Add(attention, queries, m[keys], m[values]);
          }};
}

Rule RecognizeGroupedQueries() {
  const auto repeated = [] {
    return Op<ops::Reshape, ops::Gather>().Where(RepeatsHeads, "repeat each head in its place");
  };
  const Pattern keys = repeated(), values = repeated(), key_shape = Any(), value_shape = Any();
  const auto leaves_heads = [](const Value& shape) {
    const auto& sizes = shape.type().contents;
    return sizes && sizes->size() <= 4 && (sizes->size() < 3 || sizes->end()[-3] == 1);
  };
  const auto stretched = [&](const Pattern& heads, const Pattern& shape) {
    return Maybe<ops::Expand>(heads, shape.Where(leaves_heads, "leave the number of heads"));
  };
  return {"recognize-grouped-queries", "Attention repeats the heads of the keys and values itself.",
          PlainAttention(stretched(keys, key_shape), stretched(values, value_shape), Any().OrAbsent()),
          [=](const Match& m, Builder& b) -> Rewrite {
            if (m.type(keys).dim(1) != m.type(values).dim(1) ||
                FindRepeats(*m[keys])->count != FindRepeats(*m[values])->count)
              return Refuse("keys and values are grouped differently");
            const auto unrepeated = [&](const Pattern& heads, const Pattern& shape) {
              Value* groups = FindRepeats(*m[heads])->Entries(b);
              return m[shape] ? b.Add(ops::Expand{}, groups, m[shape]) : groups;
            };
            Values operands = m.root().CopyOperands();
            operands[kKeys] = unrepeated(keys, key_shape);
            operands[kValues] = unrepeated(values, value_shape);
            return b.Add(m.root().op(), std::move(operands));
          }};
}

}  // namespace

// No opset can express the first form, so a file gets the second.
Rules AttentionRules() {
  return {RecognizeAttention(AsBackendOp), RecognizeAttention(AsStandardOp), RecognizeCausalMask(),
          RecognizeGroupedQueries()};
}

}  // namespace graphopt
