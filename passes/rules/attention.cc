// Rules that recognise attention. The first takes the two products and what is between them; the others each let the
// new op take over more of what is around it.
#include "graphopt/ir/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/placement.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/passes/rule.h"
#include "passes/rules/arithmetic.h"

namespace graphopt {
namespace {

using ops::Add;
using ops::Attention;
using ops::Div;
using ops::Mul;
using ops::Where;

// Beside this, float32 has no digit left for a score, so to add it is to put it in the score's place.
constexpr double kMaskedScore = -1e9;

Pattern MaskedScore() {
  return Uniform().Where([](const Value& value) { return value.constant()->DoubleAt(0) <= kMaskedScore; },
                         "be -1e9 or less");
}

// `scores`, with or without a mask added to them or some of them masked out.
Pattern Masked(const Pattern& scores) {
  return OneOf({Op<Add>(scores, Any()), Op<Where>(Any(), scores, MaskedScore()),
                Op<Where>(Any(), MaskedScore(), scores), scores})
      .Ranked()
      .UsedOnce();
}

// ONNX Runtime takes the lowest float in a mask for minus infinity, and gives zeros for a row of them where Softmax
// gives an average. The next float masks as well, and means the same to both. Looks through `depth` nodes.
Value* WithoutLowest(Value* mask, Builder& b, int depth = 4) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  if (const Tensor* constant = mask->constant()) {
    if (constant->dtype() != DType::kFloat32 || constant->UniformValue() != kLowest) return mask;
    return b.Constant(Tensor::Splat(Tensor::Scalar(DType::kFloat32, std::nextafter(kLowest, 0.0F)), constant->sizes()));
  }
  const Node* node = mask->producer();
  if (depth == 0 || !node || mask->type().dtype != DType::kFloat32 || node->num_results() != 1) return mask;
  if (!node->Is<Where, Mul>() && !node->op().Has(kReshapes | kMovesFirstOperand)) return mask;
  Values operands;
  for (Value* operand : node->operands()) operands.push_back(operand ? WithoutLowest(operand, b, depth - 1) : nullptr);
  return std::ranges::equal(operands, node->operands()) ? mask : b.Copy(*node, operands).front();
}

// The addend that does to `scores` what `step` does, on top of `mask`, which may be null.
Value* ExtendMask(Value* mask, const Node& step, const Value* scores, Builder& b) {
  if (step.Is<Add>()) {
    Value* addend = WithoutLowest(step.operand(step.operand(0) == scores ? 1 : 0), b);
    // A copy is not folded here, so two masks whose sum is too large to store stay apart.
    return mask ? b.Copy(step, {mask, addend}).front() : addend;
  }
  Values operands;
  for (Value* operand : step.operands()) {
    operands.push_back(operand != scores ? WithoutLowest(operand, b) : (mask ? mask : b.ScalarLike(scores, 0)));
  }
  return b.Copy(step, operands).front();
}

// Takes the positive constant factors off `value`, and multiplies `scale` by them.
Value* WithoutScale(Value* value, double& scale) {
  while (value->producer() && value->producer()->Is<Mul, Div>()) {
    const Node& node = *value->producer();
    const int index = node.Is<Mul>() && node.operand(0)->constant() ? 0 : 1;
    const Tensor* constant = node.operand(index)->constant();
    const double factor = constant ? constant->UniformValue().value_or(0) : 0;
    if (!(factor > 0) || !BroadcastsTo(constant->type(), node.operand(1 - index)->type())) break;
    scale *= node.Is<Mul>() ? factor : 1 / factor;
    value = node.operand(1 - index);
  }
  return value;
}

// Operands of rank 3 have one head. `keys` is transposed.
absl::Status CheckHeads(const Type& queries, const Type& keys, const Type& values) {
  const int rank = queries.rank();
  if ((rank != 3 && rank != 4) || keys.rank() != rank || values.rank() != rank) {
    return Invalid("the operands are not all of rank 3 or all of rank 4");
  }
  if (keys.dim(0) != queries.dim(0) || values.dim(0) != queries.dim(0)) return Invalid("the batch may be broadcast");
  if (rank == 4 &&
      (keys.dim(1) != values.dim(1) || keys.dim(1) == 0 || (keys.dim(1) != queries.dim(1) && keys.dim(1) != 1))) {
    return Invalid("the numbers of heads are not known to fit");
  }
  return absl::OkStatus();
}

// ONNX Runtime broadcasts a mask over the batch and the heads only.
Value* FitMask(Value* mask, Value* queries, Value* keys, Builder& b) {
  const Type& type = mask->type();
  if (type.rank() < 2 || type.dim(-2) != queries->type().dim(-2) || type.dim(-1) != keys->type().dim(-2)) {
    Value* lengths = b.Add(ops::Concat{0}, {b.Add(ops::Shape{-2, -1}, queries), b.Add(ops::Shape{-2, -1}, keys)});
    mask = b.Add(ops::Expand{}, mask, lengths);
  }
  return queries->type().rank() == 3 && type.rank() == 3 ? b.Add(ops::Unsqueeze{}, mask, b.Ints({1})) : mask;
}

Rule RecognizeAttention() {
  const Pattern queries = NarrowFloats(), keys = Any().Ranked(), values = Any().Ranked();
  const Pattern product = Op<ops::MatMul>(queries, keys).Ranked();
  const Pattern scaled = Maybe<Mul, Div>(product.UsedOnce(), Uniform()).UsedOnce();
  const Pattern masked = Masked(scaled), scores = Masked(masked);
  const Pattern softmax = Op<ops::Softmax>(Maybe<ops::Cast>(scores));
  // PyTorch gives zeros for a query that may see no key.
  const Pattern guarded = Op<Where>(Op<ops::IsNaN>(softmax), Number(0), softmax);
  const Pattern weights = OneOf({guarded, softmax.UsedOnce()}).Ranked();
  return {"recognize-attention", "softmax(Q @ K' * scale + mask) @ V is Attention.",
          Op<ops::MatMul>(Maybe<ops::Cast>(weights).UsedOnce(), values), [=](const Match& m, Builder& b) -> Rewrite {
            const absl::Status heads = CheckHeads(m.type(queries), m.type(keys), m.type(values));
            if (!heads.ok()) return Refuse(heads.message());
            const int rank = m.type(queries).rank();
            const Dims& dims = m.type(product).dims();
            // The values settle the last axis: a mask that enlarged it would make the second product fail.
            if (m.type(weights).rank() != rank ||
                !std::equal(dims.begin(), dims.end() - 1, m.type(weights).dims().begin()) ||
                (m.type(weights).dim(-1) != dims.back() && m.type(values).dim(-2) != dims.back())) {
              return Refuse("a mask may enlarge the scores");
            }
            if (m.attrs<ops::Softmax>(softmax).axis != rank - 1) return Refuse("the Softmax is not over the keys");
            if (m[guarded] && m[softmax]->num_uses() != 2) return Refuse("the weights have another use");
            const DType dtype = m.type(queries).dtype, precision = m.type(softmax).dtype;
            if (m.type(values).dtype != dtype || (precision != dtype && precision != DType::kFloat32)) {
              return Refuse("the casts are not to float32 and back");
            }
            double scale = 1;
            if (WithoutScale(m[scaled], scale) != m[product]) return Refuse("the scale is not positive");
            Value* q = WithoutScale(m[queries], scale);
            Value* k = WithoutScale(m[keys], scale);
            if (!std::isnormal(static_cast<float>(scale))) return Refuse("the scale is out of range");

            Value* mask = nullptr;
            if (m[masked] != m[scaled]) mask = ExtendMask(mask, m.node(masked), m[scaled], b);
            if (m[scores] != m[masked]) mask = ExtendMask(mask, m.node(scores), m[masked], b);
            k = b.Add(ops::Transpose{rank == 3 ? Sizes{0, 2, 1} : Sizes{0, 1, 3, 2}}, k);
            if (mask) mask = FitMask(mask, q, k, b);
            Attention attention{.scale = static_cast<float>(scale)};
            if (rank == 3) attention.q_num_heads = attention.kv_num_heads = 1;
            if (precision != dtype) attention.softmax_precision = precision;

            Value* y = b.Add(attention, q, k, m[values], mask);
            // A row of weights is NaN as a whole, and then so is its row of the result, which is the smaller tensor.
            return m[guarded] ? b.Add(Where{}, b.Add(ops::IsNaN{}, y), b.ScalarLike(y, 0), y) : y;
          }};
}

// Whether query i sees the keys up to i and no others.
bool IsCausal(const Tensor& mask) {
  if (mask.rank() < 2 || !IsFloat(mask.dtype()) || mask.num_elements() != mask.size(-2) * mask.size(-1)) return false;
  for (int64_t index = 0; index < mask.num_elements(); ++index) {
    const bool sees = index % mask.size(-1) <= index / mask.size(-1);
    if (sees ? mask.DoubleAt(index) != 0 : !(mask.DoubleAt(index) <= kMaskedScore)) return false;
  }
  return true;
}

// An Attention with no cache and no result but the first.
Pattern PlainAttention(const Pattern& keys, const Pattern& values, const Pattern& mask) {
  const auto is_plain = [](const Value& y) {
    return y.producer()->num_operands() <= 4 && y.producer()->num_results() == 1;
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
            Value* queries = m.root().operand(0);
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

// Heads of shape [batch, groups, 1, sequence, size], repeated along the 1, which is then merged with the groups.
Pattern RepeatedHeads(const Pattern& heads) {
  const auto repeats_heads = [](const Value& merged) {
    const Value& repeated = *merged.producer()->operand(0);
    const Type& source = repeated.producer()->operand(0)->type();
    if (source.rank() != 5 || repeated.type().rank() != 5 || source.dim(2) != 1) return false;
    Dims dims = source.dims();
    dims[2] = repeated.type().dim(2);
    return dims == repeated.type().dims() && merged.type().dims() == Dims{dims[0], dims[1] * dims[2], dims[3], dims[4]};
  };
  return Op<ops::Reshape>(Op<ops::Expand, ops::Tile>(heads.Ranked()).Ranked())
      .Ranked()
      .Where(repeats_heads, "repeat each head in its place");
}

Rule RecognizeGroupedQueries() {
  const Pattern keys = Any(), values = Any(), mask = Any();
  return {"recognize-grouped-queries", "Attention repeats the heads of the keys and values itself.",
          PlainAttention(RepeatedHeads(keys), RepeatedHeads(values), mask.OrAbsent()),
          [=](const Match& m, Builder& b) -> Rewrite {
            if (m.type(keys).dim(1) != m.type(values).dim(1)) return Refuse("keys and values are grouped differently");
            return b.Add(m.root().op(), {m.root().operand(0), b.Add(ops::Squeeze{}, m[keys], b.Ints({2})),
                                         b.Add(ops::Squeeze{}, m[values], b.Ints({2})), m[mask]});
          }};
}

}  // namespace

Rules AttentionRules() { return {RecognizeAttention(), RecognizeCausalMask(), RecognizeGroupedQueries()}; }

}  // namespace graphopt
