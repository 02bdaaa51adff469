#include "graphopt/ir/ops/quantization.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graphopt/ir/builder.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "ir/ops/common/expr.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/ops/common/reals.h"
#include "ir/ops/images/sliding_window.h"
#include "ir/types/numeric.h"

namespace graphopt::ops {
namespace {

absl::Status CheckNumbers(const InferContext& c) {
  for (int i = 0; i < c.num_operands(); ++i) {
    if (c.has(i) && !IsNumeric(c.dtype(i))) return Invalid("it takes numbers, not ", Name(c.dtype(i)));
  }
  return absl::OkStatus();
}

absl::Status CheckScale(const InferContext& c, int64_t axis, int64_t block_size) {
  ABSL_RETURN_IF_ERROR(CheckNumbers(c));
  if (block_size < 0 || block_size > INT32_MAX) return Invalid("block_size cannot be ", block_size);
  if (Product(c.dims(1)).Equals(1) != Answer::kNo) {
    return c.type(1).is_static() ? CheckOneElement(c, 2, "zero point") : absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(c.CheckAxis(axis));
  Dims dims = block_size == 0 ? Dims{c.dims(0)[axis]} : c.dims(0);
  if (block_size > 0) dims[axis] = Dim::CeilDiv(dims[axis], block_size);
  ABSL_RETURN_IF_ERROR(CheckDims(c, 1, "scale", dims));
  return CheckDims(c, 2, "zero point", dims);
}

// Calls `visit` on each element of operand 0, in `values`, with the position of its scale and zero point.
template <typename Visit>
void ForEachScaled(const EvalContext& c, int64_t axis, int64_t block_size, std::vector<double>& values, Visit visit) {
  if (c.tensor(1).num_elements() == 1) {
    for (double& value : values) visit(value, 0);
    return;
  }
  const int64_t length = c.tensor(0).size(axis);
  const int64_t inner = CountBetween(c.tensor(0).sizes(), axis + 1);
  for (int64_t line = 0; line * inner < std::ssize(values); ++line) {
    const int64_t place = line % length;
    const int64_t block = block_size == 0 ? 0 : line / length * c.tensor(1).size(axis) + place / block_size;
    for (int64_t i = 0; i < inner; ++i) visit(values[line * inner + i], block_size == 0 ? place : block * inner + i);
  }
}

std::vector<double> RoundTo(DType dtype, const std::vector<double>& values) {
  return Tensor::FromDoubles(dtype, {std::ssize(values)}, values).ToDoubles();
}

// The shape of a MatMul of two operands.
absl::Status InferProduct(InferContext& c, int left, int right, DType dtype) {
  const Type left_type{DType::kInt32, c.dims(left)};
  const Type right_type{DType::kInt32, c.dims(right)};
  InferContext product({{&left_type}, {&right_type}}, 1);
  ABSL_RETURN_IF_ERROR(CheckNumbers(c));
  ABSL_RETURN_IF_ERROR(MatMul{}.Infer(product));
  return c.Yield(dtype, product.results()[0].dims());
}

// A scale or zero point is one element, or has one for each row of a left factor or each column of a right one.
absl::Status CheckFactorParameter(const InferContext& c, int parameter, int factor) {
  if (!c.has(parameter) || c.rank(parameter) == 0) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(CheckRankAtLeast(c, factor, "factor", 1));
  Dims dims = c.dims(factor);
  dims[factor == 0 || dims.size() == 1 ? dims.size() - 1 : dims.size() - 2] = 1;
  if (factor == 0 && c.rank(parameter) == 1 && dims.size() > 1) dims = {c.type(0).dim(-2)};
  return CheckBroadcastsTo(c, parameter, "scale or zero point", dims);
}

absl::Status InferConvolution(InferContext& c, const Windowing& window, int64_t group, int weights, DType dtype) {
  ABSL_RETURN_IF_ERROR(CheckNumbers(c));
  ABSL_RETURN_IF_ERROR(CheckRankAtLeast(c, 0, "image", 3));
  ABSL_RETURN_IF_ERROR(CheckRank(c, weights, "weights", c.rank(0)));
  ABSL_RETURN_IF_ERROR(CheckOneElement(c, 2, "image's zero point"));
  ABSL_ASSIGN_OR_RETURN(Dims dims, ConvolvedDims(window, group, c.dims(0), c.dims(weights)));
  return c.Yield(dtype, std::move(dims));
}

// A vector followed by `count` axes of size 1. Anything else stays as it is.
Value* Outward(Builder& b, Value* parameter, int count) {
  if (!parameter || parameter->type().rank() != 1 || count < 1) return parameter;
  Sizes axes(count);
  std::iota(axes.begin(), axes.end(), 1);
  return b.Add(Unsqueeze{}, parameter, b.Ints(axes));
}

Value* PerRow(Builder& b, Value* parameter, const Value* factor) {
  return Outward(b, parameter, factor->type().rank() > 1 ? 1 : 0);
}

Value* Centered(Builder& b, Value* codes, Value* zero_point, DType dtype) {
  Value* wide = b.Add(Cast{dtype}, codes);
  return zero_point ? b.Add(Sub{}, wide, b.Add(Cast{dtype}, zero_point)) : wide;
}

// The codes of a QLinear op's result, from the sums of products of its operands' codes.
Value* Requantize(Builder& b, const Node& node, Value* sums, Value* left_scale, Value* right_scale) {
  const auto real = [&](Value* x) { return x->type().dtype == DType::kFloat32 ? x : b.Add(Cast{DType::kFloat32}, x); };
  Value* factor = real(left_scale);
  factor = b.Add(Mul{}, factor, real(right_scale));
  factor = b.Add(Div{}, factor, real(node.operand(6)));
  Value* scaled = b.Add(Mul{}, real(sums), factor);
  return b.Add(QuantizeLinear{}, scaled, b.ScalarLike(scaled, 1), node.operand(7));
}

}  // namespace

void QuantizeLinear::Normalize(const InferContext& c) { c.NormalizeAxis(axis); }

absl::Status QuantizeLinear::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckScale(c, axis, block_size));
  DType dtype = output_dtype;
  if (dtype == DType::kUndefined) dtype = c.has(2) ? c.dtype(2) : DType::kUint8;
  if (!IsFloat(dtype) && !IsInteger(dtype)) return Invalid("it cannot quantize to ", Name(dtype));
  if (c.has(2) && c.dtype(2) != dtype) return Invalid("the zero point must be ", Name(dtype));
  if (precision != DType::kUndefined && !IsFloat(precision)) return Invalid("it cannot divide in ", Name(precision));
  return c.Yield(dtype, c.dims(0));
}

absl::Status QuantizeLinear::Evaluate(EvalContext& c) const {
  DType working = precision == DType::kUndefined ? c.tensor(1).dtype() : precision;
  if (!IsFloat(working) || working == DType::kFloat8E8M0) working = DType::kFloat32;
  const std::vector<double> scale = RoundTo(working, c.tensor(1).ToDoubles());
  const std::vector<double> zero_point = RealsOr(c, 2, std::ssize(scale));
  std::vector<double> values = RoundTo(working, c.tensor(0).ToDoubles());
  ForEachScaled(c, axis, block_size, values, [&](double& value, int64_t at) { value /= scale[at]; });
  values = RoundTo(working, values);
  Tensor result = c.NewResult();
  const bool is_integer = IsInteger(result.dtype());
  ForEachScaled(c, axis, block_size, values, [&](double& value, int64_t at) {
    if (is_integer) {
      value = RoundAndSaturate(std::nearbyint(value) + zero_point[at], result.dtype());
    } else if (c.has(2)) {  // Adding 0 would lose the sign of -0.
      value += zero_point[at];
    }
  });
  StoreElements(result.dtype(), values.data(), result.num_elements(), result.mutable_data(), saturate);
  return c.Yield(std::move(result));
}

void DequantizeLinear::Normalize(const InferContext& c) { c.NormalizeAxis(axis); }

absl::Status DequantizeLinear::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckScale(c, axis, block_size));
  if (c.has(2) && c.dtype(2) != c.dtype(0)) return Invalid("the zero point must be ", Name(c.dtype(0)));
  const DType dtype = output_dtype == DType::kUndefined ? c.dtype(1) : output_dtype;
  return IsFloat(dtype) ? c.Yield(dtype, c.dims(0)) : Invalid("it cannot dequantize to ", Name(dtype));
}

absl::Status DequantizeLinear::Evaluate(EvalContext& c) const {
  const std::vector<double> scale = c.tensor(1).ToDoubles();
  const std::vector<double> zero_point = RealsOr(c, 2, std::ssize(scale));
  std::vector<double> values = c.tensor(0).ToDoubles();
  ForEachScaled(c, axis, block_size, values,
                [&](double& value, int64_t at) { value = (value - zero_point[at]) * scale[at]; });
  return c.YieldDoubles(values);
}

absl::Status DynamicQuantizeLinear::Infer(InferContext& c) const {
  if (c.dtype(0) != DType::kFloat32) return Invalid("it takes float, not ", Name(c.dtype(0)));
  return c.YieldAll({{DType::kUint8, c.dims(0)}, {DType::kFloat32, Dims{}}, {DType::kUint8, Dims{}}});
}

// Each step rounds to float, as it does in the op's function body.
absl::Status DynamicQuantizeLinear::Evaluate(EvalContext& c) const {
  const absl::Span<const float> x = c.tensor(0).values<float>();
  float least = 0;
  float most = 0;
  for (const float value : x) least = std::min(least, value), most = std::max(most, value);
  const float scale = least == most ? 1 : (most - least) / UINT8_MAX;
  const double zero_point = RoundAndSaturate(-least / scale, DType::kUint8);
  std::vector<double> codes(x.size());
  std::ranges::transform(x, codes.begin(), [&](float value) {
    return RoundAndSaturate(std::nearbyint(value / scale) + zero_point, DType::kUint8);
  });
  return c.YieldAll({Tensor::FromDoubles(DType::kUint8, c.tensor(0).sizes(), codes),
                     Tensor::Scalar(DType::kFloat32, scale), Tensor::Scalar(DType::kUint8, zero_point)});
}

// ONNX's function would give a scale of 0 to a tensor that is all zeros, or empty.
absl::StatusOr<Values> DynamicQuantizeLinear::Decompose(const Node& node, Builder& b) const {
  const Expr x(b, node.operand(0));
  const Expr least = x.Apply(ReduceMin{false}).Apply(Min{}, 0.0);
  const Expr most = x.Apply(ReduceMax{false}).Apply(Max{}, 0.0);
  const Expr scale = Select(least < most, (most - least) / UINT8_MAX, 1.0);
  const Expr zero_point = (-least).Apply(QuantizeLinear{}, scale);
  return Values{x.Apply(QuantizeLinear{}, scale, zero_point).value(), scale.value(), zero_point.value()};
}

absl::Status MatMulInteger::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckFactorParameter(c, 2, 0));
  ABSL_RETURN_IF_ERROR(CheckFactorParameter(c, 3, 1));
  return InferProduct(c, 0, 1, DType::kInt32);
}

void MatMulInteger::Cost(CostContext& c) const { c.AddProducts(c.result_dims(), c.dims(0, -1)); }

absl::StatusOr<Values> MatMulInteger::Decompose(const Node& node, Builder& b) const {
  ABSL_RETURN_IF_ERROR(CheckRanked(node));
  Value* left = Centered(b, node.operand(0), PerRow(b, node.operand(2), node.operand(0)), DType::kInt32);
  return Values{b.Add(MatMul{}, left, Centered(b, node.operand(1), node.operand(3), DType::kInt32))};
}

void ConvInteger::Normalize(const InferContext& c) { NormalizeWindow(window, c.dims(1)); }

absl::Status ConvInteger::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(InferConvolution(c, window, group, 1, DType::kInt32));
  return CheckBroadcastsTo(c, 3, "weights' zero point", {c.dims(1)[0]});
}

void ConvInteger::Cost(CostContext& c) const { c.AddProducts(c.result_dims(), c.dims(1, 1)); }

// The sums are exact. Groups that are small enough take floats; a dense float convolution may be computed by a
// transform that rounds.
absl::StatusOr<Values> ConvInteger::Decompose(const Node& node, Builder& b) const {
  ABSL_RETURN_IF_ERROR(CheckRanked(node));
  const Dims& dims = node.operand(1)->type().dims();
  const Dim terms = Product(Dims(dims.begin() + 1, dims.end()));
  const bool has_bytes =
      ElementSize(node.operand(0)->type().dtype) == 1 && ElementSize(node.operand(1)->type().dtype) == 1;
  const bool fits_float = group > 1 && has_bytes && terms.is_static() && terms.value() <= kMaxFloatTerms;
  const DType real = fits_float ? DType::kFloat32 : DType::kFloat64;
  Value* image = Centered(b, node.operand(0), node.operand(2), real);
  Value* weights = Centered(b, node.operand(1), Outward(b, node.operand(3), window.rank() + 1), real);
  return Values{b.Add(Cast{DType::kInt32}, b.Add(Conv{window, group}, image, weights))};
}

absl::Status QLinearMatMul::Infer(InferContext& c) const {
  for (const int parameter : {1, 2}) {
    ABSL_RETURN_IF_ERROR(CheckFactorParameter(c, parameter, 0));
    ABSL_RETURN_IF_ERROR(CheckFactorParameter(c, 3 + parameter, 3));
    ABSL_RETURN_IF_ERROR(CheckOneElement(c, 5 + parameter, "result's scale or zero point"));
  }
  return InferProduct(c, 0, 3, c.dtype(7));
}

void QLinearMatMul::Cost(CostContext& c) const { c.AddProducts(c.result_dims(), c.dims(0, -1)); }

absl::StatusOr<Values> QLinearMatMul::Decompose(const Node& node, Builder& b) const {
  ABSL_RETURN_IF_ERROR(CheckRanked(node));
  Value* left = node.operand(0);
  Value* right = node.operand(3);
  Value* sums = nullptr;
  if (IsInteger(left->type().dtype) && IsInteger(right->type().dtype)) {
    sums = b.Add(MatMulInteger{}, left, right, node.operand(2), node.operand(5));
  } else {
    Value* centered = Centered(b, left, PerRow(b, node.operand(2), left), DType::kFloat32);
    sums = b.Add(MatMul{}, centered, Centered(b, right, node.operand(5), DType::kFloat32));
  }
  return Values{Requantize(b, node, sums, PerRow(b, node.operand(1), left), node.operand(4))};
}

void QLinearConv::Normalize(const InferContext& c) { NormalizeWindow(window, c.dims(3)); }

absl::Status QLinearConv::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(InferConvolution(c, window, group, 3, c.dtype(7)));
  for (const int parameter : {1, 2}) {
    ABSL_RETURN_IF_ERROR(CheckOneElement(c, parameter, "image's scale or zero point"));
    ABSL_RETURN_IF_ERROR(CheckBroadcastsTo(c, 3 + parameter, "weights' scale or zero point", {c.dims(3)[0]}));
    ABSL_RETURN_IF_ERROR(CheckOneElement(c, 5 + parameter, "result's scale or zero point"));
  }
  return CheckDims(c, 8, "bias", {c.dims(3)[0]});
}

void QLinearConv::Cost(CostContext& c) const { c.AddProducts(c.result_dims(), c.dims(3, 1)); }

absl::StatusOr<Values> QLinearConv::Decompose(const Node& node, Builder& b) const {
  ABSL_RETURN_IF_ERROR(CheckRanked(node));
  Value* sums = b.Add(ConvInteger{window, group}, node.operand(0), node.operand(3), node.operand(2), node.operand(5));
  if (node.operand(8)) sums = b.Add(Add{}, sums, Outward(b, node.operand(8), window.rank()));
  return Values{Requantize(b, node, sums, node.operand(1), Outward(b, node.operand(4), window.rank()))};
}

void RegisterQuantizationOps(OpRegistry& registry) {
  registry.Register<ConvInteger, DequantizeLinear, DynamicQuantizeLinear, MatMulInteger, QLinearConv, QLinearMatMul,
                    QuantizeLinear>();
}

}  // namespace graphopt::ops
