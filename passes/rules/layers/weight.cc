// Rules that move a constant scale or shift into the weights of the layer before or after it.
#include <algorithm>

#include "graphopt/ir/ops/convolution.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "ir/types/finite.h"
#include "passes/algebra/signs.h"
#include "passes/rules/arithmetic.h"
#include "passes/rules/layers/affine.h"
#include "passes/rules/layers/fusable.h"

namespace graphopt {
namespace {

using ops::Add;
using ops::Conv;
using ops::ConvTranspose;
using ops::Gemm;
using ops::MatMul;
using ops::Mul;
using ops::Reshape;

using AffinePattern = Pattern (*)(const Pattern& x);

Rewrite OrRefuse(const absl::StatusOr<Value*>& value) { return value.ok() ? *value : Refuse(value.status().message()); }

bool HasZeroFactor(const Node& node) {
  const auto has_zero = [](const Value* operand) {
    return operand->constant() && std::ranges::count(operand->constant()->ToDoubles(), 0) > 0;
  };
  return node.Is<Mul>() && std::ranges::any_of(node.operands(), has_zero);
}

Rule FoldBackward(std::string name, std::string description, AffinePattern affine) {
  const Pattern x = Floats();
  return {std::move(name), std::move(description), affine(x), [=](const Match& m, Builder& b) -> Rewrite {
            if (IsInFusableAttention(m.root(), m.target()))
              return Refuse("it is part of an attention that runtimes fuse");
            if (HasZeroFactor(m.root()) && MayShowSignOfZero(*m.root().result())) {
              return Refuse("a factor of 0 keeps the sign, which may matter");
            }
            const absl::StatusOr<Affine> map = ReadAffine(m.root(), m[x], b);
            return OrRefuse(map.ok() ? FoldIntoProducer(*map, m.target(), b) : map.status());
          }};
}

// The shift, as the weights that read a whole axis of it see it: the sum of their products over `axes`.
Value* WeighShift(const Affine& map, Value* weights, const Sizes& layout, const Sizes& axes, Builder& b) {
  Value* products = Affine{map.x, map.axis, map.shift}.Apply(b, weights, layout);
  return b.Add(ops::ReduceSum{.keepdims = false}, products, b.Ints(axes));
}

absl::StatusOr<Value*> FoldIntoConvInput(const Affine& map, const Node& layer, Builder& b) {
  if (!map.IsAlong(1)) return Invalid("the constant is not along the channels");
  const Sizes sizes = layer.operand(1)->type().sizes();
  const auto* conv = layer.As<Conv>();
  if (map.shift && (!conv || conv->window.pads_to_same() ||
                    std::ranges::any_of(conv->window.pads, [](int64_t pad) { return pad != 0; }))) {
    return Invalid("the shift does not reach the zeros that ", layer.Describe(), " pads with");
  }
  if (!conv) {
    Value* weights = map.Apply(b, layer.operand(1), BeforeAxes(std::ssize(sizes) - 1));
    return b.Add(layer.op(), map.x, weights, layer.operand(2));
  }
  Value* grouped = b.Add(Reshape{}, layer.operand(1), b.Ints({conv->group, sizes[0] / conv->group, sizes[1], -1}));
  const Sizes layout = {conv->group, 1, -1, 1};
  Value* bias = layer.operand(2);
  if (map.shift) {
    Value* weighed = b.Add(Reshape{}, WeighShift(map, grouped, layout, {2, 3}, b), b.Ints({-1}));
    bias = b.Add(Add{}, BiasOf(layer, b), weighed);
  }
  return b.Add(*conv, map.x, b.Add(Reshape{}, map.WithoutShift().Apply(b, grouped, layout), b.Ints(sizes)), bias);
}

absl::StatusOr<Value*> FoldIntoGemmInput(const Affine& map, const Node& layer, Builder& b) {
  Gemm gemm = *layer.As<Gemm>();
  if (!map.IsAlong(gemm.trans_a ? 0 : 1)) return Invalid("the constant is not along the channels");
  const Sizes layout = BeforeAxes(gemm.trans_b ? 0 : 1);
  Value* bias = layer.operand(2);
  if (map.shift) {
    Value* weighed = WeighShift(map, layer.operand(1), layout, {gemm.trans_b ? 1 : 0}, b);
    bias = b.Add(Add{}, BiasOf(layer, b), b.Add(Mul{}, weighed, b.ScalarLike(weighed, gemm.alpha)));
    gemm.beta = 1;
  }
  return b.Add(gemm, map.x, map.WithoutShift().Apply(b, layer.operand(1), layout), bias);
}

// `bias` is what is added to the product, or null.
absl::StatusOr<Value*> FoldIntoMatMulInput(const Affine& map, const Node& layer, Value* bias, Builder& b) {
  Value* weights = layer.operand(1);
  if (weights->type().rank() != 2) return Invalid("the weights are no matrix");
  if (!map.IsAlong(map.x->type().rank() - 1)) return Invalid("the constant is not along the channels");
  if (map.shift && !bias) return Invalid(layer.Describe(), " has no bias");
  if (map.shift) bias = b.Add(Add{}, bias, WeighShift(map, weights, BeforeAxes(1), {0}, b));
  Value* product = b.Add(MatMul{}, map.x, map.WithoutShift().Apply(b, weights, BeforeAxes(1)));
  return bias ? b.Add(Add{}, product, bias) : product;
}

absl::StatusOr<Value*> FoldIntoBatchNormInput(const Affine& map, const Node& norm, Builder& b) {
  if (!map.IsAlong(1)) return Invalid("the constant is not along the channels");
  ABSL_ASSIGN_OR_RETURN(const Affine own, ReadAffine(norm, norm.operand(0), b));
  const auto filled = [&](double value) {
    return b.Constant(Tensor::Splat(Tensor::Scalar(map.x->type().dtype, value), own.scale->type().sizes()));
  };
  // With a mean of 0 and a variance of 1, it only scales and shifts.
  return b.Add(ops::BatchNormalization{.epsilon = 0}, {map.x, map.WithoutShift().Apply(b, own.scale),
                                                       own.Apply(b, map.Apply(b, filled(0))), filled(0), filled(1)});
}

Rule FoldForward(std::string name, std::string description, AffinePattern affine) {
  const Pattern x = Floats(), input = affine(x).UsedOnce(), weights = Const(), bias = Const();
  const auto parameter = [] { return Const().OrAbsent(); };
  const Pattern layer = Op<Conv, ConvTranspose, Gemm, MatMul, ops::BatchNormalization>(input, weights, parameter(),
                                                                                       parameter(), parameter());
  const Pattern product = Op<MatMul>(input, weights);
  return {std::move(name), std::move(description), OneOf({layer, Op<Add>(product.UsedOnce(), bias)}),
          [=](const Match& m, Builder& b) -> Rewrite {
            // The input may be far from the unit range that the weights were made for.
            if (BitWidth(m.type(x).dtype) < 32) return Refuse("weights of 16 bits would lose too many digits");
            if (m.constant(weights).num_elements() == 0) return Refuse("the weights are empty");
            if (EndsFusedSpelling(m.node(input), m.target()))
              return Refuse("it is part of a function that runtimes fuse");
            const absl::StatusOr<Affine> map = ReadAffine(m.node(input), m[x], b, Addends::kTinyToo);
            if (!map.ok()) return Refuse(map.status().message());
            // (x + 1) * inf is a number where x * inf + inf is not.
            if (map->shift && !IsAllFinite(m.constant(weights))) return Refuse("the weights are not finite");
            const Node& node = m.node(m[layer] ? layer : product);
            if (node.Is<ops::BatchNormalization>()) return OrRefuse(FoldIntoBatchNormInput(*map, node, b));
            if (node.Is<MatMul>()) return OrRefuse(FoldIntoMatMulInput(*map, node, m[bias], b));
            return OrRefuse(node.Is<Gemm>() ? FoldIntoGemmInput(*map, node, b) : FoldIntoConvInput(*map, node, b));
          }};
}

// The shift stays where the layer pads, but the factor before it need not.
Rule FoldScalePastShift() {
  const auto one_number = [] {
    return Const().Where([](const Value& value) { return value.constant()->num_elements() == 1; }, "be one number");
  };
  const Pattern x = Floats(), factor = one_number(), shift = one_number(), weights = Const();
  const Pattern scaled = Op<Mul, ops::Div>(x, factor).UsedOnce(), input = Op<Add>(scaled, shift).UsedOnce();
  return {"fold-scale", "So does one with a constant addend after it.", Op<Conv>(input, weights),
          [=](const Match& m, Builder& b) -> Rewrite {
            if (BitWidth(m.type(x).dtype) < 32) return Refuse("weights of 16 bits would lose too many digits");
            if (!IsModerateFactor(m.constant(factor)) || !BroadcastsTo(m.type(input), m.type(x)) ||
                EndsFusedSpelling(m.node(input), m.target()))
              return Refuse("the factor is extreme, enlarges x, or is part of a function that runtimes fuse");
            Value* scale = b.Add(Reshape{}, m[factor], b.Ints({}));
            if (!m.node(scaled).Is<Mul>()) scale = b.Add(ops::Reciprocal{}, scale);
            Value* shifted = b.Add(Add{}, m[x], b.Add(ops::Div{}, m[shift], scale));
            return b.Add(m.root().op(), shifted, b.Add(Mul{}, m[weights], scale), m.root().operand(2));
          }};
}

Rule RemoveZeroBias() {
  const Pattern x = Any(), weights = Any();
  return {"remove-zero-bias", "A bias of zeros is none.", Op<Conv, ConvTranspose, Gemm>(x, weights, Number(0)),
          [=](const Match& m, Builder& b) -> Rewrite { return b.Add(m.root().op(), m[x], m[weights]); }};
}

}  // namespace

Rules WeightRules() {
  const std::string batch_norm = "BatchNormalization is a scale and a shift, which the layer beside it takes in.";
  const std::string scale = "A constant factor goes into the weights before or after it.";
  const std::string shift = "A constant addend goes into the bias before or after it.";
  return {FoldBackward("fold-batch-norm", batch_norm, BatchNormalized),
          FoldBackward("fold-scale", scale, Scaled),
          FoldBackward("fold-shift", shift, Shifted),
          FoldForward("fold-batch-norm", batch_norm, BatchNormalized),
          FoldForward("fold-scale", scale, Scaled),
          FoldForward("fold-shift", shift, Shifted),
          FoldScalePastShift(),
          RemoveZeroBias()};
}

}  // namespace graphopt
