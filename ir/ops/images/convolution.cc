// A convolution is a product of the weights and the image's windows, which are laid out as columns a run at a time. Its
// transpose multiplies first and then adds the columns into the windows.
#include "graphopt/ir/ops/convolution.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/ops/common/matrix_product.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/ops/common/reals.h"
#include "ir/ops/common/strided.h"
#include "ir/ops/images/sliding_window.h"

namespace graphopt::ops {
namespace {

absl::Status CheckOperands(const InferContext& c) {
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 2));
  ABSL_RETURN_IF_ERROR(CheckRankAtLeast(c, 0, "image", 3));
  return CheckRank(c, 1, "weights", c.rank(0));
}

// Makes `columns` a matrix of [channel and tap, place] from the channels that start at `offset`.
void GatherColumns(const Reals& image, int64_t offset, int64_t channels, int64_t plane, const WindowRun& run,
                   std::vector<double>& columns) {
  columns.resize(channels * run.offsets.size());
  double* column = columns.data();
  for (int64_t channel = 0; channel < channels; ++channel, offset += plane) {
    for (const int64_t at : run.offsets) *column++ = at < 0 ? 0 : image[offset + at];
  }
}

// The adjoint: adds such a matrix into `channels` planes.
void ScatterColumns(const double* column, int64_t channels, int64_t plane, const WindowRun& run, double* image) {
  for (int64_t channel = 0; channel < channels; ++channel, image += plane) {
    for (const int64_t at : run.offsets) {
      if (at >= 0) image[at] += *column;
      ++column;
    }
  }
}

Dim TransposedSize(const ConvTranspose& op, int axis, const Dim& size, const Dim& kernel) {
  if (!op.output_shape.empty()) return op.output_shape[axis];
  const Windowing& window = op.window;
  const int64_t stride = window.strides[axis];
  const Dim last = (kernel - 1) * window.dilations[axis] + 1 + op.output_padding[axis];
  // SAME only ever cuts, so a kernel narrower than the stride stops short of size * stride.
  if (window.pads_to_same()) return (size - 1) * stride + Dim::Min(last, stride);
  return (size - 1) * stride + last - window.pads[axis] - window.pads[axis + window.rank()];
}

}  // namespace

void Conv::Normalize(const InferContext& c) { NormalizeWindow(window, c.dims(1)); }

absl::Status Conv::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckOperands(c));
  ABSL_RETURN_IF_ERROR(CheckDims(c, 2, "bias", {c.dims(1)[0]}));
  ABSL_ASSIGN_OR_RETURN(Dims dims, ConvolvedDims(window, group, c.dims(0), c.dims(1)));
  if (window.pads_to_same() && c.constant(0) && !window.kernel_shape.empty() &&
      std::ranges::min(window.ResolvePads(Spatial(c.constant(0)->sizes()))) < 0) {
    c.Dispute();
  }
  return c.Yield(c.dtype(0), std::move(dims));
}

void Conv::Cost(CostContext& c) const {
  constexpr double kMostSpareTaps = 0x1p16;
  c.AddProducts(c.result_dims(), c.dims(1, 1));
  // A window that lies almost wholly outside its image only costs time.
  const Type& image = c.operands().type(0);
  const double taps = CostContext::Extent(ToDims(window.kernel_shape));
  if (image.is_static() && taps > 8 * CostContext::Extent(c.dims(0, 2)) + kMostSpareTaps) {
    c.refusal = absl::ResourceExhaustedError(
        absl::StrFormat("its window of %.0f elements is far larger than its image, %s", taps, image.ToString()));
  }
}

absl::Status Conv::Evaluate(EvalContext& c) const {
  Tensor result = c.NewResult();
  if (result.num_elements() == 0) return c.Yield(result);
  const Reals image(c.tensor(0));
  const std::vector<double> weights = c.tensor(1).ToDoubles();
  const std::vector<double> bias = RealsOr(c, 2, result.size(1));
  const Sizes spatial = Spatial(c.tensor(0).sizes());
  const int64_t channels = c.tensor(1).size(1);
  const int64_t filters = result.size(1) / group;
  const int64_t plane = CountBetween(spatial, 0);
  const int64_t num_places = CountBetween(result.sizes(), 2);
  std::vector<double> columns;
  std::vector<double> sums;
  ForEachWindowRun(window, window.ResolvePads(spatial), spatial, Spatial(result.sizes()), [&](const WindowRun& run) {
    const int64_t depth = channels * run.num_taps;
    // A part is one group of one image.
    for (int64_t part = 0; part < result.size(0) * group; ++part) {
      const int64_t first_filter = part % group * filters;
      GatherColumns(image, part * channels * plane, channels, plane, run, columns);
      sums.clear();
      for (int64_t i = 0; i < filters; ++i) sums.insert(sums.end(), run.count, bias[first_filter + i]);
      MultiplyAdd(weights.data() + first_filter * depth, columns.data(), sums.data(), filters, depth, run.count);
      for (int64_t i = 0; i < filters; ++i) {
        WriteReals(absl::MakeSpan(sums).subspan(i * run.count, run.count), result,
                   (part * filters + i) * num_places + run.first);
      }
    }
  });
  return c.Yield(std::move(result));
}

Sizes ConvTranspose::ResolvePads(const Sizes& spatial_sizes) const {
  Sizes pads(2 * spatial_sizes.size());
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t full = (spatial_sizes[axis] - 1) * window.strides[axis] + window.extent(axis);
    const int64_t cut = full - TransposedSize(*this, axis, spatial_sizes[axis], window.kernel_shape[axis]).value();
    if (output_shape.empty() && !window.pads_to_same()) {
      pads[axis] = window.pads[axis];
    } else {
      const int64_t total = std::max<int64_t>(0, cut + output_padding[axis]);
      pads[axis] = window.auto_pad == AutoPad::kSameUpper ? total / 2 : total - total / 2;
    }
    pads[axis + window.rank()] = cut - pads[axis];
  }
  return pads;
}

void ConvTranspose::Normalize(const InferContext& c) {
  NormalizeWindow(window, c.dims(1));
  if (output_padding.empty()) output_padding.assign(window.rank(), 0);
  // Some exporters list batch and channels too.
  if (std::ssize(output_shape) == window.rank() + 2) output_shape = Spatial(output_shape);
}

absl::Status ConvTranspose::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckOperands(c));
  const Dims& image = c.dims(0);
  const Dims& weights = c.dims(1);
  if (group < 1 || group > INT32_MAX || (weights[0].is_static() && weights[0].value() % group != 0)) {
    return Invalid("weights of ", ToString(weights), " cannot form ", group, " groups");
  }
  if (image[1].Equals(weights[0]) == Answer::kNo) {
    return Invalid("the image has ", image[1].ToString(), " channels, but the weights are for ", weights[0].ToString());
  }
  ABSL_RETURN_IF_ERROR(CheckWindow(window, Spatial(weights)));
  ABSL_RETURN_IF_ERROR(CheckWindowList("output_padding", output_padding, window.rank(), 0));
  if (!output_shape.empty()) ABSL_RETURN_IF_ERROR(CheckWindowList("output_shape", output_shape, window.rank(), 0));
  Dims dims = {image[0], weights[1] * group};
  ABSL_RETURN_IF_ERROR(CheckDims(c, 2, "bias", {dims[1]}));
  for (int axis = 0; axis < window.rank(); ++axis) {
    dims.push_back(TransposedSize(*this, axis, image[axis + 2], weights[axis + 2]));
    if (window.pads_to_same() && output_shape.empty() && weights[axis + 2].is_static() &&
        dims.back().AtLeast(image[axis + 2] * window.strides[axis]) == Answer::kNo) {
      c.Dispute({axis + 2});
    }
  }
  return c.Yield(c.dtype(0), std::move(dims));
}

void ConvTranspose::Cost(CostContext& c) const { c.AddProducts(c.dims(0), c.dims(1, 1)); }

absl::Status ConvTranspose::Evaluate(EvalContext& c) const {
  if (!c.result_type().is_static()) return Invalid("the result is too large");
  Tensor result = c.NewResult();
  if (result.num_elements() == 0) return c.Yield(result);
  const Tensor& image = c.tensor(0);
  const int64_t channels = image.size(1) / group;
  const int64_t filters = c.tensor(1).size(1);
  const int64_t rows = CountBetween(c.tensor(1).sizes(), 1);
  const std::vector<double> weights =
      ReadWindow(c.tensor(1), {0, {channels * rows, 1, rows}}, {group, rows, channels}).ToDoubles();
  const std::vector<double> bias = RealsOr(c, 2, result.size(1));
  const Sizes places = Spatial(image.sizes());
  const int64_t num_places = CountBetween(places, 0);
  const int64_t plane = CountBetween(result.sizes(), 2);
  std::vector<double> sums;
  sums.reserve(result.num_elements());
  for (int64_t i = 0; i < result.size(0) * result.size(1); ++i) sums.insert(sums.end(), plane, bias[i % bias.size()]);
  std::vector<double> sources;
  std::vector<double> columns;
  ForEachWindowRun(window, ResolvePads(places), Spatial(result.sizes()), places, [&](const WindowRun& run) {
    sources.resize(channels * run.count);
    for (int64_t part = 0; part < result.size(0) * group; ++part) {
      for (int64_t i = 0; i < channels; ++i) {
        ReadReals(image, (part * channels + i) * num_places + run.first,
                  absl::MakeSpan(sources).subspan(i * run.count, run.count));
      }
      columns.assign(rows * run.count, 0);
      MultiplyAdd(weights.data() + part % group * rows * channels, sources.data(), columns.data(), rows, channels,
                  run.count);
      ScatterColumns(columns.data(), filters, plane, run, sums.data() + part * filters * plane);
    }
  });
  WriteReals(sums, result, 0);
  return c.Yield(std::move(result));
}

void RegisterConvolutionOps(OpRegistry& registry) { registry.Register<Conv, ConvTranspose>(); }

}  // namespace graphopt::ops
