// Rules that recognise normalizations. Each takes the part that normalizes; a scale or a bias that is left over is for
// the rules that fold weights.
#include "graphopt/ir/ops/normalization.h"

#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/passes/rule.h"
#include "ir/ops/common/resolved.h"
#include "passes/rules/arithmetic.h"

namespace graphopt {
namespace {

using ops::Add;
using ops::LayerNormalization;
using ops::Mul;
using ops::Reshape;
using ops::RMSNormalization;

// The first axis that `mean` reduces, if it reduces all from there on and keeps them.
std::optional<int64_t> FirstOfTrailingAxes(const Node& mean) {
  const std::optional<ops::Reduction> reduction = ops::ResolveReduction(mean);
  if (!reduction || !reduction->keepdims || reduction->axes.empty()) return std::nullopt;
  const int64_t first = reduction->axes.front();
  return first + std::ssize(reduction->axes) == mean.operand(0)->type().rank() ? std::optional(first) : std::nullopt;
}

Dims DimsFrom(const Value* x, int64_t axis) { return {x->type().dims().begin() + axis, x->type().dims().end()}; }

bool HasDims(const Value* value, const Dims& dims) { return value->type().is_ranked() && value->type().dims() == dims; }

// Whether the one use of `value` multiplies it by a tensor of `dims`.
bool IsScaledNext(const Value* value, const Dims& dims) {
  if (value->num_uses() != 1) return false;
  const Use& use = *value->uses().begin();
  return use.user().Is<Mul>() && HasDims(use.user().operand(1 - use.index()), dims);
}

Value* Ones(const Value* like, const Sizes& sizes, Builder& b) {
  return b.Constant(Tensor::Splat(Tensor::Scalar(like->type().dtype, 1), sizes));
}

// LayerNormalization is RMSNormalization of x - mean(x).
template <typename Norm>
Rule RecognizeNorm(std::string name, std::string description) {
  const Pattern x = NarrowFloats(), mean = Op<ops::ReduceMean>(x), epsilon = Uniform(), scale = Any();
  const auto input = [&] { return std::is_same_v<Norm, LayerNormalization> ? Op<ops::Sub>(x, mean) : x; };
  const Pattern square = OneOf({Op<ops::Pow>(input(), Number(2)), Op<Mul>(input(), input())});
  const Pattern mean_square = Op<ops::ReduceMean>(square), guarded = Op<Add>(mean_square.UsedOnce(), epsilon);
  const Pattern deviation = OneOf({Op<ops::Sqrt>(guarded), Op<ops::Pow>(guarded, Number(0.5))}).UsedOnce();
  const Pattern normalized = Op<ops::Div>(input(), deviation).Ranked();
  return {std::move(name), std::move(description), OneOf({Op<Mul>(normalized.UsedOnce(), scale), normalized}),
          [=](const Match& m, Builder& b) -> Rewrite {
            const std::optional<int64_t> axis = FirstOfTrailingAxes(m.node(mean_square));
            if (!axis || (m[mean] && FirstOfTrailingAxes(m.node(mean)) != axis)) {
              return Refuse("the means are not over the same last axes");
            }
            if (!HasDims(m[normalized], m.type(x).dims()) || m.type(square).rank() != m.type(x).rank()) {
              return Refuse("a constant may enlarge x");
            }
            const Dims dims = DimsFrom(m[x], *axis);
            const Norm norm{*axis, static_cast<float>(m.constant(epsilon).DoubleAt(0))};
            if (m[scale]) {
              if (!HasDims(m[scale], dims)) return Refuse("the scale does not have the normalized shape");
              return b.Add(norm, m[x], m[scale]);
            }
            if (IsScaledNext(m[normalized], dims)) return Refuse("it is recognised together with its scale");
            if (!ToSizes(dims)) return Refuse("it has no scale, and the size for one is not static");
            return b.Add(norm, m[x], Ones(m[x], *ToSizes(dims), b));
          }};
}

// Unlike fold-shift, this also takes a bias that is no constant.
Rule RecognizeLayerNormBias() {
  const Pattern x = Any().Ranked(), scale = Any(), bias = Any(), norm = Op<LayerNormalization>(x, scale);
  return {"recognize-layer-norm-bias", "What is added to a LayerNormalization without a bias is its bias.",
          Op<Add>(norm.UsedOnce(), bias), [=](const Match& m, Builder& b) -> Rewrite {
            if (m.node(norm).operand(2) || m.node(norm).num_results() > 1) return Refuse("it has a bias or statistics");
            if (!HasDims(m[bias], DimsFrom(m[x], m.attrs<LayerNormalization>(norm).axis))) {
              return Refuse("the addend does not have the normalized shape");
            }
            return b.Add(m.node(norm).op(), m[x], m[scale], m[bias]);
          }};
}

Rule RecognizeStashedNorm() {
  const Pattern x = NarrowFloats(), ones = Number(1);
  const Pattern norm = Op<LayerNormalization, RMSNormalization>(Op<ops::Cast>(x), ones).UsedOnce();
  return {"recognize-stashed-norm", "A normalization computes in float32 without casts around it.", Op<ops::Cast>(norm),
          [=](const Match& m, Builder& b) -> Rewrite {
            const DType dtype = m.type(x).dtype;
            if (BitWidth(dtype) != 16 || m.type(norm).dtype != DType::kFloat32 ||
                m.root().result()->type().dtype != dtype) {
              return Refuse("the casts are not from 16 bits to float32 and back");
            }
            if (m.node(norm).operand(2) || m.node(norm).num_results() > 1) return Refuse("it has a bias or statistics");
            return b.Add(m.node(norm).op(), m[x], Ones(m[x], m.type(ones).sizes(), b));
          }};
}

Rule RecognizeGroupNorm() {
  const Pattern x = NarrowFloats(), grouped = Op<Reshape>(x).Ranked(), scale = Const(), bias = Const();
  const Pattern norm = Op<ops::InstanceNormalization>(grouped, scale, bias).UsedOnce(), root = Op<Reshape>(norm);
  return {"recognize-group-norm", "InstanceNormalization of groups of channels is GroupNormalization.", root,
          [=](const Match& m, Builder& b) -> Rewrite {
            const Type& image = m.type(x);
            if (!HasDims(m[root], image.dims())) return Refuse("the result does not have the shape of x");
            const int64_t groups = m.constant(scale).num_elements();
            if (image.rank() < 2 || m.type(grouped).dim(0) != image.dim(0) || !image.dim(1).is_static() ||
                groups == 0 || image.dim(1).value() % groups != 0) {
              return Refuse("the groups are not made of whole channels of one image");
            }
            const auto per_channel = [&](Value* per_group) {
              Value* column = b.Add(Reshape{}, per_group, b.Ints({groups, 1}));
              return b.Add(Reshape{}, b.Add(ops::Expand{}, column, b.Ints({1, image.dim(1).value() / groups})),
                           b.Ints({-1}));
            };
            return b.Add(ops::GroupNormalization{groups, m.attrs<ops::InstanceNormalization>(norm).epsilon}, m[x],
                         per_channel(m[scale]), per_channel(m[bias]));
          }};
}

}  // namespace

Rules NormalizationRules() {
  return {RecognizeNorm<LayerNormalization>("recognize-layer-norm",
                                            "(x - mean) / sqrt(variance + epsilon) is LayerNormalization."),
          RecognizeNorm<RMSNormalization>("recognize-rms-norm", "x / sqrt(mean(x * x) + epsilon) is RMSNormalization."),
          RecognizeLayerNormBias(), RecognizeStashedNorm(), RecognizeGroupNorm()};
}

}  // namespace graphopt
