#include "graphopt/ir/ops/resize.h"

#include <algorithm>
#include <cmath>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/eval/work.h"
#include "ir/ops/common/along_axis.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/ops/common/reals.h"
#include "ir/ops/common/strided.h"
#include "ir/ops/images/resize_taps.h"
#include "ir/types/finite.h"
#include "ir/types/numeric.h"

namespace graphopt::ops {
namespace {

constexpr int kRegion = 1;
constexpr int kScales = 2;
constexpr int kSizes = 3;

// An empty tensor stands for an absent operand.
bool IsGiven(const InferContext& c, int operand) { return c.has(operand) && Product(c.dims(operand)) != 0; }

absl::StatusOr<Dim> ScaleDim(const Resize& op, const Dim& dim, double scale) {
  const Tensor scales = Tensor::FromDoubles(DType::kFloat64, {1}, {scale});
  ABSL_ASSIGN_OR_RETURN(const auto axes, ResizeAxes(op, {dim.is_static() ? dim.value() : 1}, &scales, nullptr));
  if (dim.is_static()) return axes[0].size;
  // Only a scale of few bits multiplies without rounding.
  constexpr int64_t kDenominator = 256;
  const double numerator = scale * kDenominator;
  if (numerator != std::floor(numerator) || scale > kDenominator) return Dim::Unknown();
  return Dim::FloorDiv(dim * static_cast<int64_t>(numerator), kDenominator);
}

// What the axes `resized` become.
absl::StatusOr<Dims> ResizedDims(const Resize& op, InferContext& c, const Sizes& resized) {
  const Dims from = Permute(c.dims(0), resized);
  Dims dims(from.size(), Dim::Unknown());
  if (IsGiven(c, kScales) && IsGiven(c, kSizes)) {
    if (!c.type(kScales).is_static() || !c.type(kSizes).is_static()) return dims;
    return Invalid("it takes either scales or sizes, not both");
  }
  if (IsGiven(c, kScales)) {
    ABSL_RETURN_IF_ERROR(CheckFloats(c, kScales, kScales));
    ABSL_RETURN_IF_ERROR(CheckDims(c, kScales, "scales", {std::ssize(from)}));
    // By ONNX's text, the scales apply to the region and not to the whole axes.
    if (op.coordinate_transformation_mode == Resize::Coordinates::kTfCropAndResize) c.Dispute(resized);
    for (int64_t i = 0; i < std::ssize(from) && c.constant(kScales); ++i) {
      const double scale = c.constant(kScales)->DoubleAt(i);
      ABSL_ASSIGN_OR_RETURN(dims[i], ScaleDim(op, from[i], scale));
      if (from[i].is_static() && IsScaledSizeDisputed(from[i].value(), scale)) c.Dispute({resized[i]});
    }
    return dims;
  }
  if (!IsGiven(c, kSizes) || !IsInteger(c.dtype(kSizes))) return Invalid("it needs scales or integer sizes");
  ABSL_RETURN_IF_ERROR(CheckDims(c, kSizes, "sizes", {std::ssize(from)}));
  if (!c.ints(kSizes) || !ToSizes(from)) {
    return op.keep_aspect_ratio_policy == Resize::AspectRatio::kStretch ? c.contents(kSizes).value_or(dims) : dims;
  }
  const Tensor sizes = Tensor::Ints(*c.ints(kSizes));
  ABSL_ASSIGN_OR_RETURN(const std::vector<ResizedAxis> axes, ResizeAxes(op, *ToSizes(from), nullptr, &sizes));
  for (size_t i = 0; i < axes.size(); ++i) {
    dims[i] = axes[i].size;
    if (axes[i].is_disputed) c.Dispute({resized[i]});
  }
  return dims;
}

// Of a node whose operands are constants. ONNX Runtime truncates the integers that it interpolates, and its filters
// multiply other elements by 0 than those of ONNX's text.
bool AreValuesDisputed(const Resize& op, const InferContext& c, const Dims& result) {
  // The tables for a longer axis would take more than folding may spend.
  const auto is_long = [](const Dim& dim) { return dim.AtMost(int64_t{1} << 22U) != Answer::kYes; };
  if (std::ranges::any_of(result, is_long) || std::ranges::any_of(c.dims(0), is_long)) return true;
  if (op.mode != Resize::Mode::kNearest && (!IsFloat(c.dtype(0)) || !IsAllFinite(*c.constant(0)))) return true;
  const absl::StatusOr<std::vector<ResizeTaps>> taps =
      ComputeResizeTaps(op, c.constant(0)->sizes(), c.constant(kRegion), c.constant(kScales), c.constant(kSizes));
  return taps.ok() && std::ranges::any_of(*taps, &ResizeTaps::is_disputed);
}

// `values` has the shape [anything, from, inner].
std::vector<double> FilterAlong(const std::vector<double>& values, int64_t from, int64_t inner,
                                const ResizeTaps& taps) {
  const int64_t outer = std::ssize(values) / (from * inner);
  const int64_t size = taps.size();
  std::vector<double> result(outer * size * inner);
  for (int64_t line = 0; line < outer * size; ++line) {
    const int64_t first_tap = line % size * taps.width;
    for (int64_t tap = first_tap; tap < first_tap + taps.width; ++tap) {
      const double* source = &values[(line / size * from + taps.indices[tap]) * inner];
      for (int64_t i = 0; i < inner; ++i) result[line * inner + i] += taps.weights[tap] * source[i];
    }
  }
  return result;
}

// What falls short of an integer only by the error of its weights is that integer.
double Truncated(double value) { return std::trunc(value * (1 + 0x1p-44)); }

// Works on one slab of the leading axes that stay as they are at a time.
Tensor Interpolate(const Tensor& x, bool truncates, const std::vector<ResizeTaps>& taps, Tensor result) {
  const int64_t first = std::ranges::find(taps, false, &ResizeTaps::is_identity) - taps.begin();
  for (int64_t slab = 0; slab < CountBetween(x.sizes(), 0, first); ++slab) {
    std::vector<double> values(CountBetween(x.sizes(), first));
    ReadReals(x, slab * std::ssize(values), absl::MakeSpan(values));
    for (int64_t axis = x.rank() - 1; axis >= first; --axis) {
      if (taps[axis].is_identity) continue;
      values = FilterAlong(values, x.size(axis), CountBetween(result.sizes(), axis + 1), taps[axis]);
    }
    if (IsInteger(x.dtype())) {
      for (double& value : values) value = RoundAndSaturate(truncates ? Truncated(value) : value, x.dtype());
    }
    WriteReals(values, result, slab * std::ssize(values));
  }
  return result;
}

void Extrapolate(const std::vector<ResizeTaps>& taps, double value, Tensor& result) {
  const Sizes strides = RowMajorStrides(result.sizes());
  for (int axis = 0; axis < result.rank(); ++axis) {
    Sizes slice = result.sizes();
    slice[axis] = 1;
    if (!taps[axis].outside.empty()) result = Duplicate(result);
    for (const int64_t place : taps[axis].outside) {
      CopyWindow(Tensor::Scalar(result.dtype(), value), {0, Sizes(result.rank())}, result,
                 {place * strides[axis], strides}, slice);
    }
  }
}

}  // namespace

void Resize::Fields(FieldVisitor& f) {
  f.Enum("mode", mode, {"nearest", "linear", "cubic"});
  f.Enum("coordinate_transformation_mode", coordinate_transformation_mode,
         {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
          "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  f.Enum("nearest_mode", nearest_mode, {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  f.Enum("keep_aspect_ratio_policy", keep_aspect_ratio_policy, {"stretch", "not_larger", "not_smaller"});
  f("axes", axes), f("antialias", antialias), f("exclude_outside", exclude_outside);
  f("cubic_coeff_a", cubic_coeff_a), f("extrapolation_value", extrapolation_value);
}

void Resize::Normalize(const InferContext& c) {
  for (int64_t& axis : axes) c.NormalizeAxis(axis);
}

absl::Status Resize::Infer(InferContext& c) const {
  ABSL_ASSIGN_OR_RETURN(const Sizes resized, NormalizeAxes(axes.empty() ? AllAxes(c.rank(0)) : axes, c.rank(0)));
  const bool crops = coordinate_transformation_mode == Coordinates::kTfCropAndResize;
  if ((mode != Mode::kNearest || crops) && !IsNumeric(c.dtype(0))) {
    return Invalid("it interpolates numbers, not ", Name(c.dtype(0)));
  }
  if (crops && c.has(kRegion)) {
    ABSL_RETURN_IF_ERROR(CheckFloats(c, kRegion, kRegion));
    ABSL_RETURN_IF_ERROR(CheckDims(c, kRegion, "region of interest", {2 * std::ssize(resized)}));
  }
  Dims dims = c.dims(0);
  ABSL_ASSIGN_OR_RETURN(const Dims sizes, ResizedDims(*this, c, resized));
  for (size_t i = 0; i < resized.size(); ++i) dims[resized[i]] = sizes[i];
  if (WorkLimit::is_folding() && c.constant(0) && (c.constant(kScales) || c.constant(kSizes)) &&
      AreValuesDisputed(*this, c, dims))
    c.Dispute();
  return c.Yield(c.dtype(0), std::move(dims));
}

absl::Status Resize::Evaluate(EvalContext& c) const {
  if (CountElements(c.result_sizes()) == 0) return c.Yield(c.NewResult());
  const auto operand = [&](int index) { return c.has(index) ? &c.tensor(index) : nullptr; };
  Tensor result = c.tensor(0);
  ABSL_ASSIGN_OR_RETURN(const std::vector<ResizeTaps> taps,
                        ComputeResizeTaps(*this, result.sizes(), operand(kRegion), operand(kScales), operand(kSizes)));
  if (mode == Mode::kNearest) {
    for (int axis = result.rank() - 1; axis >= 0; --axis) {
      if (!taps[axis].is_identity) result = Take(result, axis, taps[axis].indices);
    }
  } else if (!std::ranges::all_of(taps, &ResizeTaps::is_identity)) {
    result = Interpolate(result, /*truncates=*/mode == Mode::kLinear && !antialias, taps, c.NewResult());
  }
  Extrapolate(taps, extrapolation_value, result);
  return c.Yield(std::move(result));
}

void RegisterResizeOps(OpRegistry& registry) { registry.Register<Resize>(); }

}  // namespace graphopt::ops
