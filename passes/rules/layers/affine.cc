#include "passes/rules/layers/affine.h"

#include <algorithm>
#include <cmath>

#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/convolution.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/shape.h"
#include "ir/types/finite.h"
#include "passes/rules/arithmetic.h"

namespace graphopt {
namespace {

using ops::Add;
using ops::Div;
using ops::Mul;
using ops::Reshape;
using ops::Sub;

// How many nodes may lie between a scale and the weights that take it in.
constexpr int kMaxDistance = 8;

Value* CastTo(Builder& b, Value* value, DType dtype) {
  return value->type().dtype == dtype ? value : b.Add(ops::Cast{dtype}, value);
}

Affine ReadBatchNorm(const Node& node, Builder& b) {
  const auto operand = [&](int index) { return CastTo(b, node.operand(index), Affine::DTypeFor(node.operand(0))); };
  Value* variance = operand(4);
  Value* epsilon = b.ScalarLike(variance, node.As<ops::BatchNormalization>()->epsilon);
  Value* scale = b.Add(Div{}, operand(1), b.Add(ops::Sqrt{}, b.Add(Add{}, variance, epsilon)));
  return {node.operand(0), 1, scale, b.Add(Sub{}, operand(2), b.Add(Mul{}, operand(3), scale))};
}

// The layout in which the vectors broadcast against x.
Sizes LayoutForX(const Affine& map) { return BeforeAxes(map.axis ? map.x->type().rank() - 1 - *map.axis : 0); }

absl::Status CheckChannels(const Affine& map, const Node& layer, int64_t axis) {
  if (!map.IsAlong(axis)) return Invalid("the constant is not along the channels of ", layer.Describe());
  return absl::OkStatus();
}

absl::Status CheckConstantWeights(const Node& layer) {
  for (const Value* operand : layer.operands().subspan(1)) {
    if (operand && !operand->constant()) return Invalid("the weights of ", layer.Describe(), " are not constants");
    if (operand && operand->constant()->num_elements() == 0) return Invalid(layer.Describe(), " is empty");
  }
  return absl::OkStatus();
}

// Conv, ConvTranspose and Gemm.
absl::StatusOr<Value*> FoldIntoLayer(const Affine& map, const Node& layer, Builder& b) {
  ABSL_RETURN_IF_ERROR(CheckConstantWeights(layer));
  ABSL_RETURN_IF_ERROR(CheckChannels(map, layer, 1));
  Value* weights = layer.operand(1);
  const Sizes sizes = weights->type().sizes();
  Operator op = layer.op();
  if (const auto* gemm = layer.As<ops::Gemm>()) {
    weights = map.WithoutShift().Apply(b, weights, BeforeAxes(gemm->trans_b ? 1 : 0));
    op = ops::Gemm{gemm->alpha, 1, gemm->trans_a, gemm->trans_b};
  } else if (layer.Is<ops::Conv>()) {
    weights = map.WithoutShift().Apply(b, weights, BeforeAxes(std::ssize(sizes) - 1));
  } else if (map.scale) {
    // The result's channels are on axis 1, group by group.
    const int64_t groups = layer.As<ops::ConvTranspose>()->group;
    Value* grouped = b.Add(Reshape{}, weights, b.Ints({groups, sizes[0] / groups, sizes[1], -1}));
    weights = b.Add(Reshape{}, map.WithoutShift().Apply(b, grouped, {groups, 1, -1, 1}), b.Ints(sizes));
  }
  Value* bias = map.shift || layer.operand(2) ? map.Apply(b, BiasOf(layer, b)) : nullptr;
  return b.Add(op, layer.operand(0), weights, bias);
}

// The normalizations, all of which end in a scale and, but for RMSNormalization, a bias.
absl::StatusOr<Value*> FoldIntoNorm(const Affine& map, const Node& norm, Builder& b) {
  ABSL_RETURN_IF_ERROR(CheckConstantWeights(norm));
  const auto* layer_norm = norm.As<ops::LayerNormalization>();
  const auto* rms_norm = norm.As<ops::RMSNormalization>();
  if (rms_norm && map.shift) return Invalid(norm.Describe(), " has no bias");
  Sizes layout = {-1};
  if (!layer_norm && !rms_norm) {
    ABSL_RETURN_IF_ERROR(CheckChannels(map, norm, 1));
  } else if (map.axis) {
    ABSL_RETURN_IF_ERROR(CheckChannels(map, norm, std::max(*map.axis, layer_norm ? layer_norm->axis : rms_norm->axis)));
    layout = LayoutForX(map);
  }
  Values operands = norm.CopyOperands(3);
  if (map.shift && !operands[2])
    operands[2] = b.Constant(Tensor(operands[1]->type().dtype, operands[1]->type().sizes()));
  operands[1] = map.WithoutShift().Apply(b, operands[1], layout);
  if (operands[2]) operands[2] = map.Apply(b, operands[2], layout);
  return b.Add(norm.op(), operands);
}

// The same map for the operand of a node that reshapes it. The axis must lie within one axis of the operand.
absl::StatusOr<Affine> BeforeReshape(Affine map, const Node& reshape, Builder& b) {
  const Dims after = map.x->type().dims();
  map.x = reshape.operand(0);
  if (!map.x->type().is_ranked()) return Invalid("the rank before ", reshape.Describe(), " is unknown");
  if (!map.axis) return map;
  const Dims& before = map.x->type().dims();
  const int64_t length = after[*map.axis].value();
  for (auto last = after.begin() + *map.axis; last != after.end() && last->is_static(); ++last) {
    const int64_t inner = Product({after.begin() + *map.axis + 1, last + 1}).value();
    for (auto dim = before.begin(); dim != before.end() && inner > 0; ++dim) {
      if (!dim->is_static() || dim->value() == 0 || dim->value() % (length * inner) != 0) continue;
      if (Product({dim + 1, before.end()}) != Product({last + 1, after.end()})) continue;
      for (Value** vector : {&map.scale, &map.shift}) {
        if (!*vector) continue;
        Value* column = b.Add(Reshape{}, *vector, b.Ints({length, 1}));
        Value* repeated = b.Add(ops::Expand{}, column, b.Ints({dim->value() / (length * inner), length, inner}));
        *vector = b.Add(Reshape{}, repeated, b.Ints({-1}));
      }
      map.axis = dim - before.begin();
      return map;
    }
  }
  return Invalid(reshape.Describe(), " makes the constant's axis out of several");
}

// How far the search for weights has gone, and for whom.
struct Reach {
  Reach Further() const { return {target, distance + 1}; }

  const Target* target;
  int distance = 0;
};

absl::StatusOr<Value*> Fold(const Affine& map, Builder& b, Reach reach);

// `node` again, with `map` folded into the operand that is its x.
absl::StatusOr<Value*> FoldThrough(const Node& node, const Affine& map, Builder& b, Reach reach) {
  ABSL_ASSIGN_OR_RETURN(Value * folded, Fold(map, b, reach.Further()));
  Values operands = node.CopyOperands();
  std::ranges::replace(operands, map.x, folded);
  return b.Copy(node, operands).front();
}

// A backend keeps large weights at half the size if a 16-bit type holds them exactly, as it seldom does once they are
// scaled. One factor costs it next to nothing after the product. The first weights tell well enough.
bool WouldWidenWeights(const Affine& map, const Node& layer, const Target& target) {
  constexpr int64_t kLargeWeights = int64_t{96} << 10U, kLookedAt = 256;
  if (target.is_file || !map.scale || map.axis || !layer.Is<ops::MatMul, ops::Gemm>()) return false;
  const Tensor* weights = layer.operand(1)->constant();
  if (!weights || weights->dtype() != DType::kFloat32 || weights->num_elements() <= kLargeWeights) return false;
  std::vector<double> first(kLookedAt);
  for (int64_t i = 0; i < kLookedAt; ++i) first[i] = weights->DoubleAt(i);
  const auto holds = [&](DType narrow) { return Tensor::FromDoubles(narrow, {kLookedAt}, first).ToDoubles() == first; };
  return holds(DType::kBfloat16) || holds(DType::kFloat16);
}

absl::StatusOr<Value*> FoldIntoMatMul(const Affine& map, const Node& product, Builder& b, Reach reach) {
  if (map.shift) return Invalid(product.Describe(), " has no bias");
  Value* left = product.operand(0);
  Value* right = product.operand(1);
  const int rank = map.x->type().rank();
  if (right->constant() && right->type().rank() >= 2 && map.IsAlong(rank - 1)) {
    return b.Add(product.op(), left, map.Apply(b, right));
  }
  if (left->constant() && left->type().rank() >= 2 && right->type().rank() >= 2 && map.IsAlong(rank - 2)) {
    return b.Add(product.op(), map.Apply(b, left, BeforeAxes(1)), right);
  }
  if (map.axis) return Invalid("the constant is not along the channels of constant weights of ", product.Describe());
  const absl::StatusOr<Value*> folded = FoldThrough(product, {left, std::nullopt, map.scale}, b, reach);
  return folded.ok() ? folded : FoldThrough(product, {right, std::nullopt, map.scale}, b, reach);
}

// (y + bias) * scale + shift is y * scale + (bias * scale + shift).
absl::StatusOr<Value*> FoldIntoBias(const Affine& map, const Node& sum, Builder& b, Reach reach) {
  const int index = sum.operand(1)->constant() ? 1 : 0;
  Value* bias = sum.operand(index);
  Value* y = sum.operand(1 - index);
  if (!bias->constant() || !BroadcastsTo(bias->type(), y->type())) return Invalid(sum.Describe(), " adds no bias");
  if (map.scale) {
    ABSL_ASSIGN_OR_RETURN(y, Fold({y, map.axis, map.scale}, b, reach.Further()));
  } else if (IsExtremeAddend(*bias->constant())) {
    return Invalid("the addend of ", sum.Describe(), " is so small or large that its rounding matters");
  }
  return b.Add(Add{}, y, map.Apply(b, bias, LayoutForX(map)));
}

// (y * factor) * scale is y * (factor * scale).
absl::StatusOr<Value*> FoldIntoFactor(const Affine& map, const Node& product, Builder& b, const Target& target) {
  const int index = product.operand(1)->constant() ? 1 : 0;
  Value* factor = product.operand(index);
  if (map.shift || !factor->constant() || !IsModerateFactor(*factor->constant()) ||
      EndsFusedSpelling(product, target)) {
    return Invalid(product.Describe(), " has no factor that can take it");
  }
  return b.Add(Mul{}, product.operand(1 - index), map.Apply(b, factor, LayoutForX(map)));
}

absl::StatusOr<Value*> Fold(const Affine& map, Builder& b, Reach reach) {
  if (!map.x->producer() || !map.x->type().is_ranked() || reach.distance > kMaxDistance) {
    return Invalid("no weights come before it");
  }
  const Node& node = *map.x->producer();
  for (const Value* result : node.results()) {
    if (result->num_uses() > (result == map.x ? 1 : 0)) return Invalid(node.Describe(), " has another use");
  }
  if (node.op().Has(kReshapes)) {
    ABSL_ASSIGN_OR_RETURN(const Affine before, BeforeReshape(map, node, b));
    return FoldThrough(node, before, b, reach);
  }
  if (const auto* transpose = node.As<ops::Transpose>()) {
    const std::optional<int64_t> axis = map.axis ? std::optional(transpose->perm[*map.axis]) : std::nullopt;
    return FoldThrough(node, {node.operand(0), axis, map.scale, map.shift}, b, reach);
  }
  if (WouldWidenWeights(map, node, *reach.target)) return Invalid("the weights would no longer fit 16 bits");
  if (node.Is<ops::Conv, ops::ConvTranspose, ops::Gemm>()) return FoldIntoLayer(map, node, b);
  if (node.Is<ops::MatMul>()) return FoldIntoMatMul(map, node, b, reach);
  if (node.Is<Add>()) return FoldIntoBias(map, node, b, reach);
  // Two factors in a row are for merge-factors, which also looks at the second.
  if (node.Is<Mul>() && reach.distance > 0) return FoldIntoFactor(map, node, b, *reach.target);
  if (map.x->index() == 0 && node.Is<ops::BatchNormalization, ops::InstanceNormalization, ops::GroupNormalization,
                                     ops::LayerNormalization, ops::RMSNormalization>()) {
    return FoldIntoNorm(map, node, b);
  }
  return Invalid(node.Describe(), " has no weights");
}

}  // namespace

DType Affine::DTypeFor(const Value* x) {
  return x->type().dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}

Value* Affine::Apply(Builder& b, Value* constant, const Sizes& layout) const {
  if (!scale && !shift) return constant;
  const auto arranged = [&](Value* vector) { return axis ? b.Add(Reshape{}, vector, b.Ints(layout)) : vector; };
  Value* result = CastTo(b, constant, (scale ? scale : shift)->type().dtype);
  if (scale) result = b.Add(Mul{}, result, arranged(scale));
  if (shift) result = b.Add(Add{}, result, arranged(shift));
  return CastTo(b, result, constant->type().dtype);
}

Sizes BeforeAxes(int64_t count) {
  Sizes layout = {-1};
  layout.insert(layout.end(), count, 1);
  return layout;
}

Pattern Scaled(const Pattern& x) { return Op<Mul, Div>(x, Const()); }

Pattern Shifted(const Pattern& x) { return OneOf({Op<Add, Sub>(x, Const()), Op<Sub>(Const(), x)}); }

Pattern BatchNormalized(const Pattern& x) { return Op<ops::BatchNormalization>(x, Const(), Const(), Const(), Const()); }

absl::StatusOr<Affine> ReadAffine(const Node& node, Value* x, Builder& b, Addends addends) {
  const Type& type = x->type();
  const auto is_finite = [&](const Value* operand) { return operand == x || IsAllFinite(*operand->constant()); };
  if (!std::ranges::all_of(node.operands(), is_finite)) return Invalid("the constant is not finite");
  if (node.Is<ops::BatchNormalization>()) {
    if (type.rank() < 2 || !type.dim(1).is_static() || type.dim(1) == 0) return Invalid("its channels are unknown");
    return ReadBatchNorm(node, b);
  }
  const bool x_is_first = node.operand(0) == x;
  Value* operand = node.operand(x_is_first ? 1 : 0);
  const Tensor& constant = *operand->constant();
  if (!BroadcastsTo(operand->type(), type)) return Invalid("the constant may enlarge the result");
  Affine map{x};
  for (int axis = -constant.rank(); axis < 0; ++axis) {
    if (constant.size(axis) == 1) continue;
    if (map.axis || constant.size(axis) == 0) return Invalid("the constant is no vector");
    map.axis = type.rank() + axis;
  }
  if (node.Is<Add, Sub>() && IsExtremeAddend(constant) &&
      (addends == Addends::kModerate || std::abs(constant.DoubleAt(0)) > 1)) {
    return Invalid("the addend is so small or large that its rounding matters");
  }
  Value* vector = CastTo(b, b.Add(Reshape{}, operand, b.Ints(map.axis ? Sizes{-1} : Sizes{})), Affine::DTypeFor(x));
  if (node.Is<Mul, Div>()) {
    map.scale = node.Is<Mul>() ? vector : b.Add(ops::Reciprocal{}, vector);
  } else {
    map.shift = node.Is<Sub>() && x_is_first ? b.Add(ops::Neg{}, vector) : vector;
    if (node.Is<Sub>() && !x_is_first)
      map.scale = b.Add(ops::Expand{}, b.ScalarLike(vector, -1), b.Ints(vector->type().sizes()));
  }
  return map;
}

absl::StatusOr<Value*> FoldIntoProducer(const Affine& map, const Target& target, Builder& b) {
  return Fold(map, b, {&target});
}

Value* BiasOf(const Node& layer, Builder& b) {
  const float beta = layer.Is<ops::Gemm>() ? layer.As<ops::Gemm>()->beta : 1;
  Value* bias = layer.operand(2);
  if (bias && beta != 0) return beta == 1 ? bias : b.Add(Mul{}, bias, b.ScalarLike(bias, beta));
  const Type& result = layer.result()->type();
  return b.Constant(Tensor(result.dtype, {result.dim(1).value()}));
}

}  // namespace graphopt
