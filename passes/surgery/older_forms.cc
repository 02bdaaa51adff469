#include "passes/surgery/older_forms.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "graphopt/ir/ops/activations.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/resize.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/expr.h"
#include "ir/ops/common/resolved.h"
#include "ir/types/float_limits.h"

namespace graphopt {
namespace {

using namespace ops;  // NOLINT(google-build-using-namespace)

// The same op with some attributes changed.
Operator With(const Operator& op, const Attribute& changed) {
  Attributes attributes = op.attributes();
  std::erase_if(attributes, [&](const Attribute& attribute) { return attribute.name == changed.name; });
  attributes.push_back(changed);
  return *Operator::FromAttributes(op.def(), attributes);
}

// A vector of one element.
Value* SizeOfAxis(Value* x, int64_t axis, Builder& b) { return b.Add(Gather{}, b.Add(Shape{}, x), b.Ints({axis})); }

Values OverLastAxis(const Node& node, Builder& b) {
  Value* x = node.operand(0);
  const int64_t axis = std::get<int64_t>(*FindAttribute(node.op().attributes(), "axis"));
  if (!x->type().is_ranked() || axis < 0 || axis >= x->type().rank() - 1) return {};
  Sizes swap(x->type().rank());
  std::iota(swap.begin(), swap.end(), 0);
  std::swap(swap[axis], swap.back());
  return {b.Add(Transpose{swap}, b.Add(With(node.op(), {"axis", int64_t{-1}}), b.Add(Transpose{swap}, x)))};
}

// Without allowzero, a 0 in the target copies the size of the data's axis.
Values ReshapeWithoutAllowzero(const Node& node, Builder& b) {
  Value* x = node.operand(0);
  Value* target = node.operand(1);
  const Type& target_type = target->type();
  if (!node.As<Reshape>()->allowzero || !target_type.is_static() || target_type.rank() != 1) return {};
  const int64_t rank = target_type.dim(0).value();
  if (!CountElements({rank, rank})) return {};
  const Dims dims = target_type.contents.value_or(Dims(rank, Dim::Unknown()));
  const auto is_safe = [&](int axis) {
    const bool copies_itself = x->type().is_ranked() && axis < x->type().rank() && x->type().dim(axis) == dims[axis];
    return copies_itself || dims[axis].Equals(0) == Answer::kNo;
  };
  int unsafe = 0;
  Sizes with_wildcard;
  for (int axis = 0; axis < rank; ++axis) {
    unsafe += !is_safe(axis);
    with_wildcard.push_back(dims[axis].is_static() && dims[axis].value() > 0 ? dims[axis].value() : -1);
  }
  if (unsafe == 0) return {b.Add(Reshape{}, x, target)};
  if (std::ranges::count(with_wildcard, -1) == 1) return {b.Add(Reshape{}, x, b.Ints(with_wildcard))};
  // The data is given size 0 wherever the target has it, which it can only have if the data is empty.
  Sizes row(rank, 1);
  row.back() = -1;
  Value* ones_and_zeros = b.Add(Cast{DType::kInt64}, b.Add(Cast{DType::kBool}, target));
  return {b.Add(Reshape{}, b.Add(Expand{}, b.Add(Reshape{}, x, b.Ints(row)), ones_and_zeros), target)};
}

Values SliceOfWholeShape(const Node& node, Builder& b) {
  const Shape& op = *node.As<Shape>();
  if (op.start == 0 && !op.end) return {};
  return {b.Add(Slice{}, b.Add(Shape{}, node.operand(0)), b.Ints({op.start}),
                b.Ints({op.end.value_or(std::numeric_limits<int64_t>::max())}))};
}

Values SplitWithSizesOrSlices(const Node& node, Builder& b) {
  Value* x = node.operand(0);
  Value* sizes = node.operand(1);
  const Split& op = *node.As<Split>();
  const int64_t parts = node.num_results();
  if (sizes && sizes->constant()) return {};
  Dims lengths;
  for (const Value* part : node.results()) {
    lengths.push_back(part->type().is_ranked() ? part->type().dim(op.axis) : Dim::Unknown());
  }
  if (const std::optional<Sizes> known = ToSizes(lengths)) {
    return b.AddNode({op, {x, b.Ints(*known)}, node.num_results()});
  }
  Value* equal_length =
      sizes ? nullptr : b.Add(Div{}, b.Add(Add{}, SizeOfAxis(x, op.axis, b), b.Ints({parts - 1})), b.Ints({parts}));
  Values results;
  Value* start = b.Ints({0});
  for (int64_t i = 0; i < parts; ++i) {
    Value* end = b.Add(Add{}, start, sizes ? b.Add(Gather{}, sizes, b.Ints({i})) : equal_length);
    results.push_back(b.Add(Slice{}, x, std::exchange(start, end), end, b.Ints({op.axis})));
  }
  return results;
}

// `listed` has one or more runs of an entry for each of `axes`, and `all` as many runs of one for every axis. Gives
// `all` with those entries in their places.
Value* SpreadOverAxes(Value* listed, const Sizes& axes, Value* all, int64_t rank, int64_t runs, Builder& b) {
  Sizes positions(runs * rank);
  std::iota(positions.begin(), positions.end(), 0);
  for (int64_t i = 0; i < runs * std::ssize(axes); ++i) {
    positions[(i / std::ssize(axes) * rank) + axes[i % std::ssize(axes)]] = (runs * rank) + i;
  }
  return b.Add(Gather{}, b.Add(Concat{}, all, listed), b.Ints(positions));
}

Values PadOfAllAxes(const Node& node, Builder& b) {
  Value* x = node.operand(0);
  const std::optional<Sizes> axes = x->type().is_ranked() ? KnownAxes(node.operand(3), x->type().rank()) : std::nullopt;
  if (!axes) return {};
  const int64_t rank = x->type().rank();
  Value* pads = SpreadOverAxes(node.operand(1), *axes, b.Ints(Sizes(2 * rank, 0)), rank, 2, b);
  return {b.Add(node.op(), x, pads, node.operand(2))};
}

Values ReductionWithoutNoOp(const Node& node, const Reduction& reduction, Builder& b) {
  Value* x = node.operand(0);
  const Operator op = With(node.op(), {"noop_with_empty_axes", int64_t{0}});
  if (op == node.op()) return {};
  if (!reduction.axes.empty()) return {b.Add(op, x, b.Ints(reduction.axes))};
  return {b.Add(With(op, {"keepdims", int64_t{0}}), b.Add(Unsqueeze{}, x, b.Ints({0})), b.Ints({0}))};
}

Values ResizeOfAllAxes(const Node& node, Builder& b) {
  Resize op = *node.As<Resize>();
  Value* x = node.operand(0);
  if (op.axes.empty() || !x->type().is_ranked() || op.keep_aspect_ratio_policy != Resize::AspectRatio::kStretch) {
    return {};
  }
  const int64_t rank = x->type().rank();
  if (std::ranges::any_of(op.axes, [&](int64_t axis) { return axis < 0 || axis >= rank; })) return {};
  const Sizes axes = std::exchange(op.axes, {});
  Values operands = {x, nullptr, nullptr, nullptr};
  if (Value* region = node.operand(1);
      region && op.coordinate_transformation_mode == Resize::Coordinates::kTfCropAndResize) {
    std::vector<double> whole(rank, 0);
    whole.resize(2 * rank, 1);
    Value* all = b.Constant(Tensor::FromDoubles(region->type().dtype, {2 * rank}, whole));
    operands[1] = SpreadOverAxes(region, axes, all, rank, 2, b);
  }
  if (Value* sizes = node.operand(3)) {
    operands[3] = SpreadOverAxes(sizes, axes, b.Add(Shape{}, x), rank, 1, b);
  } else {
    Value* ones = b.Constant(Tensor::Of<float>({rank}, std::vector<float>(rank, 1)));
    operands[2] = SpreadOverAxes(node.operand(2), axes, ones, rank, 1, b);
  }
  return {b.Add(op, std::move(operands))};
}

// The scales of a Resize of all axes, if they are known and none shrinks its axis.
std::optional<std::vector<float>> EnlargingScales(const Node& node) {
  std::vector<float> scales;
  const Type& data = node.operand(0)->type();
  if (const Tensor* given = node.operand(2) ? node.operand(2)->constant() : nullptr) {
    scales.assign(given->values<float>().begin(), given->values<float>().end());
  } else if (node.operand(3) && data.is_ranked() && node.result()->type().is_ranked()) {
    for (int axis = 0; axis < data.rank(); ++axis) {
      const Dim& size = node.result()->type().dim(axis);
      const Dim factor = size == data.dim(axis) ? 1 : Dim::FloorDiv(size, data.dim(axis));
      if (!factor.is_static() || factor * data.dim(axis) != size) return std::nullopt;
      scales.push_back(static_cast<float>(factor.value()));
    }
  }
  if (scales.empty() || !std::ranges::all_of(scales, [](float scale) { return scale >= 1; })) return std::nullopt;
  return scales;
}

// Before opset 11, place i of the result reads place i / scale, rounded down for the nearest.
Values ResizeOfOpset10(const Node& node, int opset, Builder& b) {
  const Resize& op = *node.As<Resize>();
  const std::optional<std::vector<float>> scales = op.axes.empty() ? EnlargingScales(node) : std::nullopt;
  if (!scales || opset < 7 || op.mode == Resize::Mode::kCubic ||
      op.keep_aspect_ratio_policy != Resize::AspectRatio::kStretch) {
    return {};
  }
  const bool nearest = op.mode == Resize::Mode::kNearest;
  const bool asymmetric = op.coordinate_transformation_mode == Resize::Coordinates::kAsymmetric &&
                          (!nearest || op.nearest_mode == Resize::Rounding::kFloor);
  // Whole scales repeat each element, and leave no ties.
  const bool repeats = nearest && op.coordinate_transformation_mode == Resize::Coordinates::kHalfPixel &&
                       op.nearest_mode <= Resize::Rounding::kRoundPreferCeil &&
                       std::ranges::all_of(*scales, [](float scale) { return scale <= std::floor(scale); });
  if (!asymmetric && !repeats) return {};
  Opaque old{.name = opset == 10 ? "Resize" : "Upsample",
             .version = opset,
             .attributes = {{"mode", nearest ? "nearest" : "linear"}},
             .traits = 0};
  if (opset >= 9) return {b.Add(old, node.operand(0), b.Constant(Tensor::Of({std::ssize(*scales)}, *scales)))};
  old.attributes.push_back({"scales", *scales});
  return {b.Add(old, node.operand(0))};
}

Values ClipAsMaxAndMin(const Node& node, Builder& b) {
  Value* x = node.operand(0);
  // Runtimes also take a vector of one element as a bound.
  const auto scalar = [&](Value* bound) {
    return bound->type().is_ranked() && bound->type().rank() == 0 ? bound : b.Add(Reshape{}, bound, b.Ints({}));
  };
  const auto bound = [&](int operand, double sign) -> Value* {
    if (node.operand(operand)) return scalar(node.operand(operand));
    return IsFloat(x->type().dtype) ? b.ScalarLike(x, sign * LargestFinite(x->type().dtype)) : nullptr;
  };
  if (Value* lower = bound(1, -1)) x = b.Add(Max{}, x, lower);
  Value* upper = bound(2, 1);
  return {upper ? b.Add(Min{}, x, upper) : x};
}

Values IntegerExtremeAsWhere(const Node& node, Builder& b) {
  Value* best = node.operand(0);
  if (!IsInteger(best->type().dtype)) return {};
  for (Value* other : node.operands().subspan(1)) {
    best = b.Add(Where{}, node.Is<Max>() ? b.Add(Less{}, best, other) : b.Add(Less{}, other, best), other, best);
  }
  return {best};
}

// ONNX's own definition takes the variance as a difference of squares, which cancels, and does not broadcast the scale.
Values LayerNormalizationInSteps(const Node& node, Builder& b) {
  const LayerNormalization& op = *node.As<LayerNormalization>();
  const Type& type = node.operand(0)->type();
  if (!type.is_ranked() || op.axis < 0) return {};
  Sizes normalized(type.rank() - op.axis);
  std::iota(normalized.begin(), normalized.end(), op.axis);
  Value* axes = b.Ints(normalized);
  const auto as = [&](DType dtype, Value* x) { return x->type().dtype == dtype ? x : b.Add(Cast{dtype}, x); };
  Value* x = as(type.dtype == DType::kFloat64 ? type.dtype : op.stash_type, node.operand(0));
  Value* mean = b.Add(ReduceMean{}, x, axes);
  Value* centered = b.Add(Sub{}, x, mean);
  Value* variance = b.Add(ReduceMean{}, b.Add(Mul{}, centered, centered), axes);
  Value* deviation = b.Add(Sqrt{}, b.Add(Add{}, variance, b.ScalarLike(x, op.epsilon)));
  Value* y = b.Add(Mul{}, as(type.dtype, b.Add(Div{}, centered, deviation)), node.operand(1));
  if (node.operand(2)) y = b.Add(Add{}, y, node.operand(2));
  return {y, as(op.stash_type, mean), as(op.stash_type, b.Add(Reciprocal{}, deviation))};
}

// ONNX Runtime had the op before ONNX did, with a result of the scale's type, which need not be that of the data.
Values LayerNormalizationOfRuntime(const Node& node, Builder& b) {
  Attributes attributes = node.As<Opaque>()->attributes;
  const absl::StatusOr<Operator> op = Operator::FromAttributes(kOpDef<LayerNormalization>, attributes);
  if (!op.ok() || !attributes.empty() || !node.operand(0) || !node.operand(1) || node.num_operands() > 3 ||
      node.num_results() > 3)
    return {};
  const DType data = node.operand(0)->type().dtype, scale = node.operand(1)->type().dtype;
  if (!IsFloat(data) || !IsFloat(scale)) return {};
  const DType common =
      data == scale ? data : (std::max(BitWidth(data), BitWidth(scale)) > 32 ? DType::kFloat64 : DType::kFloat32);
  Values operands;
  for (Value* operand : node.operands())
    operands.push_back(operand ? Expr(b, operand).CastTo(common).value() : nullptr);
  Values results = b.AddNode({*op, operands, node.num_results()});
  results[0] = Expr(b, results[0]).CastTo(scale).value();
  return results;
}

// The remainder of fmod, moved to the side of the divisor. A zero takes its sign too.
Values FloorModOfFloats(const Node& node, Builder& b) {
  const Expr x(b, node.operand(0)), y(b, node.operand(1));
  if (node.As<Mod>()->fmod || !IsFloat(x.dtype())) return {};
  const Expr rest = x.Apply(Mod{.fmod = true}, y);
  const Expr sign = y.Apply(Sign{});
  const Expr moved = Select(rest * sign < 0.0, rest + y, rest);
  return {(moved.Apply(Abs{}) * sign).value()};
}

// ONNX's newest functions for these two spell out what older opsets have an op for.
Values MishFromSoftplus(const Node& node, Builder& b) {
  const Expr x(b, node.operand(0));
  return {(x * x.Apply(Softplus{}).Apply(Tanh{})).value()};
}

Values CeluFromElu(const Node& node, Builder& b) {
  const Expr x = Expr(b, node.operand(0)).Widened();
  const float alpha = node.As<Celu>()->alpha;
  if (alpha <= 0) return {};
  return {((x / alpha).Apply(Elu{}) * alpha).CastTo(node.result()->type().dtype).value()};
}

Values WithInt64Indices(const Node& node, Builder& b) {
  Values operands = node.CopyOperands();
  if (operands[1]->type().dtype != DType::kInt32) return {};
  operands[1] = b.Add(Cast{DType::kInt64}, operands[1]);
  return {b.Add(node.op(), operands)};
}

// These two took integers until opset 28.
Values LogarithmOfIntegers(const Node& node, Builder& b) {
  Value* reals = b.Add(Cast{DType::kFloat64}, node.operand(0));
  return {b.Add(Cast{node.result()->type().dtype}, b.Add(node.op(), reals, node.operand(1)))};
}

Values InferenceDropout(const Node& node) {
  const Value* training = node.operand(2);
  const bool is_off = !training || (training->constant() && training->constant()->UniformValue() == 0.0);
  return is_off ? Values{node.operand(0)} : Values{};
}

}  // namespace

bool MaySplitUnevenly(const Node& node) {
  if (!node.Is<Split>() || node.operand(1) || node.num_results() < 2) return false;
  const Type& type = node.operand(0)->type();
  const int64_t axis = node.As<Split>()->axis;
  if (!type.is_ranked() || axis < 0 || axis >= type.rank()) return true;
  return Dim::FloorDiv(type.dim(axis), node.num_results()) * node.num_results() != type.dim(axis);
}

Values BuildOlderForm(const Node& node, int opset, Builder& b) {
  if (node.Is<Softmax, LogSoftmax, Hardmax>()) return OverLastAxis(node, b);
  if (node.Is<Reshape>()) return ReshapeWithoutAllowzero(node, b);
  if (node.Is<Shape>()) return SliceOfWholeShape(node, b);
  if (node.Is<Split>()) return SplitWithSizesOrSlices(node, b);
  if (node.Is<Pad>()) return PadOfAllAxes(node, b);
  if (node.Is<Clip>()) return ClipAsMaxAndMin(node, b);
  if (node.Is<Max, Min>()) return IntegerExtremeAsWhere(node, b);
  if (node.Is<Dropout>()) return InferenceDropout(node);
  if (node.Is<LayerNormalization>()) return LayerNormalizationInSteps(node, b);
  if (const auto* opaque = node.As<Opaque>();
      opaque && opaque->domain.empty() && opaque->name == "LayerNormalization" && opaque->version < 17) {
    return LayerNormalizationOfRuntime(node, b);
  }
  if (node.Is<Mish>()) return MishFromSoftplus(node, b);
  if (node.Is<Celu>()) return CeluFromElu(node, b);
  if (node.Is<Mod>()) return FloorModOfFloats(node, b);
  if (node.Is<GatherND, ScatterND>()) return WithInt64Indices(node, b);
  if (node.Is<ReduceLogSum, ReduceLogSumExp>() && opset >= 28 && IsInteger(node.operand(0)->type().dtype))
    return LogarithmOfIntegers(node, b);
  if (node.Is<Identity>()) return {node.operand(0)};
  if (const auto* resize = node.As<Resize>()) {
    return resize->axes.empty() && opset < 11 ? ResizeOfOpset10(node, opset, b) : ResizeOfAllAxes(node, b);
  }
  if (const auto* cast = node.As<CastLike>(); cast && node.operand(1)->type().is_tensor()) {
    return {b.Add(cast->To(node.operand(1)->type().dtype), node.operand(0))};
  }
  if (const std::optional<Reduction> reduction = ResolveReduction(node)) {
    return ReductionWithoutNoOp(node, *reduction, b);
  }
  return {};
}

}  // namespace graphopt
