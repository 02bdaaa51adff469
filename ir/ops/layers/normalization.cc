#include "graphopt/ir/ops/normalization.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "graphopt/ir/builder.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/pooling.h"
#include "ir/ops/common/expr.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/ops/common/reals.h"
#include "ir/ops/common/strided.h"

namespace graphopt::ops {
namespace {

using Line = std::vector<double>;

// The statistics of all but float64 are float32, so squares that overflow that make a deviation of infinity.
double InRangeOfStatistics(double squares, DType dtype) {
  return dtype != DType::kFloat64 && squares > std::numeric_limits<float>::max() ? HUGE_VAL : squares;
}

struct Moments {
  double mean = 0;
  double variance = 0;

  static Moments Of(const Line& values, DType dtype) {
    const auto count = static_cast<double>(values.size());
    Moments moments{std::accumulate(values.begin(), values.end(), 0.0) / count};
    for (const double value : values) moments.variance += (value - moments.mean) * (value - moments.mean);
    moments.variance = InRangeOfStatistics(moments.variance, dtype) / count;
    return moments;
  }
  double InverseDeviation(double epsilon) const { return 1 / std::sqrt(variance + epsilon); }
};

double SumOfSquares(const Line& values, DType dtype) {
  return InRangeOfStatistics(std::inner_product(values.begin(), values.end(), values.begin(), 0.0), dtype);
}

// Operand 0 with each run of `length` adjacent elements changed by `transform`, which is also told the run's number.
Tensor MapRuns(const EvalContext& c, int64_t length, absl::FunctionRef<void(int64_t, Line&)> transform) {
  Tensor result = c.NewResult();
  Line run(std::min(length, result.num_elements()));
  for (int64_t offset = 0; offset < result.num_elements(); offset += length) {
    ReadReals(c.tensor(0), offset, absl::MakeSpan(run));
    transform(offset / length, run);
    WriteReals(run, result, offset);
  }
  return result;
}

// The same for each line along `axis`.
absl::Status MapLines(EvalContext& c, int64_t axis, absl::FunctionRef<void(Line&)> transform) {
  const int64_t length = c.tensor(0).size(axis);
  const int64_t stride = CountBetween(c.tensor(0).sizes(), axis + 1);
  Line line;
  return c.Yield(MapRuns(c, length * stride, [&](int64_t /*index*/, Line& slab) {
    line.resize(length);
    for (int64_t first = 0; first < stride; ++first) {
      for (int64_t i = 0; i < length; ++i) line[i] = slab[first + i * stride];
      transform(line);
      for (int64_t i = 0; i < length; ++i) slab[first + i * stride] = line[i];
    }
  }));
}

absl::Status InferAlongAxis(InferContext& c, int64_t axis) {
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 0));
  ABSL_RETURN_IF_ERROR(c.CheckAxis(axis));
  return c.Yield(c.dtype(0), c.dims(0));
}

// Every operand but the first has a float for each channel. A vector is a batch with one channel.
absl::Status CheckChannelParameters(const InferContext& c, int least_rank) {
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 0));
  ABSL_RETURN_IF_ERROR(CheckRankAtLeast(c, 0, "input", least_rank));
  for (int operand = 1; const std::string_view role : {"scale", "bias", "mean", "variance"}) {
    if (c.has(operand)) ABSL_RETURN_IF_ERROR(CheckFloats(c, operand, operand));
    ABSL_RETURN_IF_ERROR(CheckDims(c, operand++, role, {c.rank(0) > 1 ? c.dims(0)[1] : 1}));
  }
  return absl::OkStatus();
}

Tensor NormalizeChannels(const EvalContext& c, const std::vector<Moments>& moments, double epsilon) {
  const Line scale = c.tensor(1).ToDoubles();
  const Line bias = c.tensor(2).ToDoubles();
  return MapRuns(c, CountBetween(c.tensor(0).sizes(), 2), [&](int64_t index, Line& plane) {
    const int64_t channel = index % std::ssize(moments);
    const double factor = moments[channel].InverseDeviation(epsilon) * scale[channel];
    // As in ONNX Runtime and the backends, so an infinite scale gives NaN where theirs does.
    const double shift = bias[channel] - moments[channel].mean * factor;
    for (double& value : plane) value = value * factor + shift;
  });
}

absl::Status NormalizeGroups(EvalContext& c, int64_t channels_per_group, double epsilon) {
  const Line scale = c.tensor(1).ToDoubles();
  const Line bias = c.tensor(2).ToDoubles();
  const int64_t plane = CountBetween(c.tensor(0).sizes(), 2);
  return c.Yield(MapRuns(c, channels_per_group * plane, [&](int64_t index, Line& group) {
    const Moments moments = Moments::Of(group, c.tensor(0).dtype());
    for (int64_t i = 0; i < channels_per_group; ++i) {
      const int64_t channel = (index * channels_per_group + i) % std::ssize(scale);
      const double factor = moments.InverseDeviation(epsilon) * scale[channel];
      for (double& value : absl::MakeSpan(group).subspan(i * plane, plane)) {
        value = (value - moments.mean) * factor + bias[channel];
      }
    }
  }));
}

// An operand broadcast to the axes of operand 0 from `axis` on, and to as many before them as it has.
Line BroadcastParameter(const EvalContext& c, int operand, int64_t axis) {
  const Sizes& sizes = c.tensor(0).sizes();
  // Adding -0 changes nothing, not even a -0.
  if (!c.has(operand)) return Line(CountBetween(sizes, axis), -0.0);
  const Tensor& parameter = c.tensor(operand);
  const int64_t rank = std::max<int64_t>(parameter.rank(), std::ssize(sizes) - axis);
  return ReadWindow(parameter, {0, BroadcastStrides(parameter.sizes(), rank)}, {sizes.end() - rank, sizes.end()})
      .ToDoubles();
}

std::vector<Expr> WideOperands(const Node& node, Builder& b) {
  std::vector<Expr> wide = {Expr(b, node.operand(0)).Widened()};
  for (Value* operand : node.operands().subspan(1)) wide.push_back(Expr(b, operand).CastTo(wide[0].dtype()));
  return wide;
}

void SubtractMaximum(Line& line) {
  const double maximum = std::ranges::max(line);
  for (double& value : line) value -= maximum;
}

// Divides each line along `axis` by its p-norm, unless that is 0.
struct LpNormalization {
  static constexpr OpInfo kInfo{"LpNormalization", 1};
  int64_t axis = -1;
  int64_t p = 2;

  void Fields(FieldVisitor& f) { f("axis", axis), f("p", p); }
  void Normalize(const InferContext& c) { c.NormalizeAxis(axis); }

  absl::Status Infer(InferContext& c) const {
    return p == 1 || p == 2 ? InferAlongAxis(c, axis) : Invalid("p must be 1 or 2, not ", p);
  }

  absl::Status Evaluate(EvalContext& c) const {
    return MapLines(c, axis, [&](Line& line) {
      double sum = 0;
      for (const double value : line) sum += p == 1 ? std::abs(value) : value * value;
      const double norm = p == 1 ? sum : std::sqrt(InRangeOfStatistics(sum, c.tensor(0).dtype()));
      for (double& value : line) value = norm == 0 ? 0 : value / norm;
    });
  }
};

}  // namespace

absl::Status BatchNormalization::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckChannelParameters(c, 1));
  return c.YieldAll({{c.dtype(0), c.dims(0)}});
}

absl::Status BatchNormalization::Evaluate(EvalContext& c) const {
  std::vector<Moments> moments(c.tensor(3).num_elements());
  for (int64_t i = 0; i < std::ssize(moments); ++i) moments[i] = {c.tensor(3).DoubleAt(i), c.tensor(4).DoubleAt(i)};
  return c.Yield(NormalizeChannels(c, moments, epsilon));
}

absl::StatusOr<Values> BatchNormalization::Decompose(const Node& node, Builder& b) const {
  Value* x = node.operand(0);
  if (!x->type().is_ranked()) return Unsupported("the rank of its input is unknown");
  const std::vector<Expr> wide = WideOperands(node, b);
  const int rank = x->type().rank();
  const Expr factor = wide[1] / (wide[4] + epsilon).Apply(Sqrt{});
  const Expr shift = wide[2] - wide[3] * factor;
  const Expr scaled = wide[0] * factor.Along(1, rank);
  return Values{(scaled + shift.Along(1, rank)).CastTo(x->type().dtype).value()};
}

absl::Status TrainingBatchNormalization::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckChannelParameters(c, 1));
  return c.YieldAll({{c.dtype(0), c.dims(0)}, {c.dtype(3), c.dims(3)}, {c.dtype(4), c.dims(4)}});
}

absl::Status TrainingBatchNormalization::Evaluate(EvalContext& c) const {
  const Tensor& x = c.tensor(0);
  Line mean = c.tensor(3).ToDoubles();
  Line variance = c.tensor(4).ToDoubles();
  const int64_t channels = std::ssize(mean);
  const int64_t plane = CountBetween(x.sizes(), 2);
  std::vector<Moments> moments;
  Line samples(x.size(0) * plane);
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t image = 0; image < x.size(0); ++image) {
      ReadReals(x, (image * channels + channel) * plane, absl::MakeSpan(samples).subspan(image * plane, plane));
    }
    moments.push_back(Moments::Of(samples, x.dtype()));
    mean[channel] = mean[channel] * momentum + moments.back().mean * (1.0 - momentum);
    variance[channel] = variance[channel] * momentum + moments.back().variance * (1.0 - momentum);
  }
  return c.YieldAll({NormalizeChannels(c, moments, epsilon), Tensor::FromDoubles(c.tensor(3).dtype(), {channels}, mean),
                     Tensor::FromDoubles(c.tensor(4).dtype(), {channels}, variance)});
}

void LayerNormalization::Normalize(const InferContext& c) { c.NormalizeAxis(axis); }

absl::Status LayerNormalization::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 2));
  ABSL_RETURN_IF_ERROR(c.CheckAxis(axis));
  ABSL_RETURN_IF_ERROR(CheckBroadcastsTo(c, 1, "scale", c.dims(0)));
  ABSL_RETURN_IF_ERROR(CheckBroadcastsTo(c, 2, "bias", c.dims(0)));
  if (!IsFloat(stash_type)) return Invalid("stash_type must be a float, not ", Name(stash_type));
  Dims reduced = c.dims(0);
  std::fill(reduced.begin() + axis, reduced.end(), 1);
  return c.YieldAll({{c.dtype(0), c.dims(0)}, {stash_type, reduced}, {stash_type, reduced}});
}

absl::Status LayerNormalization::Evaluate(EvalContext& c) const {
  const Line scale = BroadcastParameter(c, 1, axis);
  const Line bias = BroadcastParameter(c, 2, axis);
  Sizes reduced = c.tensor(0).sizes();
  std::fill(reduced.begin() + axis, reduced.end(), 1);
  Line means(CountBetween(reduced, 0));
  Line factors(means.size());
  Tensor y = MapRuns(c, CountBetween(c.tensor(0).sizes(), axis), [&](int64_t index, Line& row) {
    const Moments moments = Moments::Of(row, c.tensor(0).dtype());
    means[index] = moments.mean;
    factors[index] = moments.InverseDeviation(epsilon);
    const double* row_scale = &scale[index * row.size() % scale.size()];
    const double* row_bias = &bias[index * row.size() % bias.size()];
    for (size_t i = 0; i < row.size(); ++i)
      row[i] = (row[i] - moments.mean) * factors[index] * row_scale[i] + row_bias[i];
  });
  return c.YieldAll({std::move(y), Tensor::FromDoubles(stash_type, reduced, means),
                     Tensor::FromDoubles(stash_type, reduced, factors)});
}

void RMSNormalization::Normalize(const InferContext& c) { c.NormalizeAxis(axis); }

absl::Status RMSNormalization::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 0));
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 1, 1));
  ABSL_RETURN_IF_ERROR(c.CheckAxis(axis));
  ABSL_RETURN_IF_ERROR(CheckBroadcastsTo(c, 1, "scale", c.dims(0)));
  return c.Yield(c.dtype(1), c.dims(0));
}

absl::Status RMSNormalization::Evaluate(EvalContext& c) const {
  const Line scale = BroadcastParameter(c, 1, axis);
  return c.Yield(MapRuns(c, CountBetween(c.tensor(0).sizes(), axis), [&](int64_t index, Line& row) {
    const double factor =
        1 / std::sqrt(SumOfSquares(row, c.tensor(0).dtype()) / static_cast<double>(row.size()) + epsilon);
    const double* row_scale = &scale[index * row.size() % scale.size()];
    for (size_t i = 0; i < row.size(); ++i) row[i] *= factor * row_scale[i];
  }));
}

absl::Status GroupNormalization::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckChannelParameters(c, 2));
  const Dim& channels = c.dims(0)[1];
  if (num_groups < 1 || (channels.is_static() && channels.value() % num_groups != 0)) {
    return Invalid(channels.ToString(), " channels cannot form ", num_groups, " groups");
  }
  return c.Yield(c.dtype(0), c.dims(0));
}

absl::Status GroupNormalization::Evaluate(EvalContext& c) const {
  return NormalizeGroups(c, c.tensor(0).size(1) / num_groups, epsilon);
}

absl::Status InstanceNormalization::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckChannelParameters(c, 2));
  return c.Yield(c.dtype(0), c.dims(0));
}

absl::Status InstanceNormalization::Evaluate(EvalContext& c) const { return NormalizeGroups(c, 1, epsilon); }

absl::StatusOr<Values> InstanceNormalization::Decompose(const Node& node, Builder& b) const {
  Value* x = node.operand(0);
  if (!x->type().is_ranked()) return Unsupported("the rank of its input is unknown");
  const std::vector<Expr> wide = WideOperands(node, b);
  const int rank = x->type().rank();
  const Expr centered = wide[0] - wide[0].Apply(GlobalAveragePool{});
  const Expr deviation = ((centered * centered).Apply(GlobalAveragePool{}) + epsilon).Apply(Sqrt{});
  const Expr scaled = centered * (wide[1].Along(1, rank) / deviation);
  return Values{(scaled + wide[2].Along(1, rank)).CastTo(x->type().dtype).value()};
}

void Softmax::Normalize(const InferContext& c) { c.NormalizeAxis(axis); }

absl::Status Softmax::Infer(InferContext& c) const { return InferAlongAxis(c, axis); }

absl::Status Softmax::Evaluate(EvalContext& c) const {
  return MapLines(c, axis, [](Line& line) {
    SubtractMaximum(line);
    for (double& value : line) value = std::exp(value);
    const double sum = std::accumulate(line.begin(), line.end(), 0.0);
    for (double& value : line) value /= sum;
  });
}

void LogSoftmax::Normalize(const InferContext& c) { c.NormalizeAxis(axis); }

absl::Status LogSoftmax::Infer(InferContext& c) const { return InferAlongAxis(c, axis); }

absl::Status LogSoftmax::Evaluate(EvalContext& c) const {
  return MapLines(c, axis, [](Line& line) {
    SubtractMaximum(line);
    // The maximum adds 1 to the sum, beside which the others could vanish.
    double others = static_cast<double>(std::ranges::count(line, 0.0) - 1);
    for (const double value : line) others += value == 0 ? 0 : std::exp(value);
    const double logarithm = std::log1p(others);
    for (double& value : line) value -= logarithm;
  });
}

void Hardmax::Normalize(const InferContext& c) { c.NormalizeAxis(axis); }

absl::Status Hardmax::Infer(InferContext& c) const { return InferAlongAxis(c, axis); }

absl::Status Hardmax::Evaluate(EvalContext& c) const {
  return MapLines(c, axis, [](Line& line) {
    const auto maximum = std::ranges::max_element(line);
    std::ranges::fill(line, 0);
    *maximum = 1;
  });
}

absl::Status LRN::Infer(InferContext& c) const {
  return size > 0 ? InferAlongAxis(c, 1) : Invalid("size must be positive, not ", size);
}

void LRN::Cost(CostContext& c) const {
  c.AddSteps(CostContext::Extent(c.result_dims()) *
             std::min(CostContext::Extent({size}), CostContext::Extent(c.dims(0, 1, 2))));
}

absl::Status LRN::Evaluate(EvalContext& c) const {
  Line source;
  return MapLines(c, 1, [&](Line& line) {
    source = line;
    for (int64_t i = 0; i < std::ssize(line); ++i) {
      const double* first = source.data() + std::max<int64_t>(0, i - (size - 1) / 2);
      const double* end = source.data() + std::min(std::ssize(line), i + size / 2 + 1);
      line[i] /= std::pow(bias + alpha * std::inner_product(first, end, first, 0.0) / static_cast<double>(size), beta);
    }
  });
}

void RegisterNormalizationOps(OpRegistry& registry) {
  registry.Register<BatchNormalization, TrainingBatchNormalization, GroupNormalization, Hardmax, InstanceNormalization,
                    LayerNormalization, LogSoftmax, LpNormalization, LRN, RMSNormalization, Softmax>();
}

}  // namespace graphopt::ops
