// The ops of object detectors: pooling within boxes, and choosing among boxes that overlap.
#include <algorithm>
#include <cmath>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/ops/common/reals.h"
#include "ir/ops/images/roi_align.h"
#include "ir/ops/images/sliding_window.h"
#include "ir/ops/images/suppression.h"

namespace graphopt::ops {
namespace {

absl::StatusOr<int64_t> BatchEntry(double index, const Tensor& image) {
  if (index >= 0 && index < static_cast<double>(image.size(0))) return static_cast<int64_t>(index);
  return Invalid("the batch index ", index, " is out of range for ", image.type().ToString());
}

// Operands: image, boxes [batch entry, x1, y1, x2, y2] that include both ends. An empty bin gives 0.
struct MaxRoiPool {
  static constexpr OpInfo kInfo{"MaxRoiPool", 2};
  Sizes pooled_shape;
  float spatial_scale = 1;

  struct Bin {
    int64_t begin;
    int64_t end;
  };

  void Fields(FieldVisitor& f) { f("pooled_shape", pooled_shape), f("spatial_scale", spatial_scale); }

  absl::Status Infer(InferContext& c) const {
    ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 1));
    ABSL_RETURN_IF_ERROR(CheckRank(c, 0, "image", 4));
    ABSL_RETURN_IF_ERROR(CheckDims(c, 1, "boxes", {Dim::Unknown(), 5}));
    ABSL_RETURN_IF_ERROR(CheckWindowList("pooled_shape", pooled_shape, 2, 1));
    return c.Yield(c.dtype(0), {c.dims(1)[0], c.dims(0)[1], pooled_shape[0], pooled_shape[1]});
  }

  absl::Status Evaluate(EvalContext& c) const {
    const Tensor& x = c.tensor(0);
    const Reals image(x);
    const Reals boxes(c.tensor(1));
    std::vector<double> pooled;
    for (int64_t box = 0; box < c.tensor(1).size(0); ++box) {
      ABSL_ASSIGN_OR_RETURN(const int64_t entry, BatchEntry(boxes[5 * box], x));
      const std::vector<Bin> rows = Bins(boxes[5 * box + 2], boxes[5 * box + 4], pooled_shape[0], x.size(2));
      const std::vector<Bin> columns = Bins(boxes[5 * box + 1], boxes[5 * box + 3], pooled_shape[1], x.size(3));
      for (int64_t channel = entry * x.size(1); channel < (entry + 1) * x.size(1); ++channel) {
        for (const Bin& row : rows) {
          for (const Bin& column : columns) {
            pooled.push_back(PoolBin(image, channel * x.size(2) * x.size(3), x.size(3), row, column));
          }
        }
      }
    }
    return c.YieldDoubles(pooled);
  }

  std::vector<Bin> Bins(double from, double to, int64_t count, int64_t size) const {
    const float start = std::round(static_cast<float>(from) * spatial_scale);
    const float length = std::max(std::round(static_cast<float>(to) * spatial_scale) - start + 1, 1.0F);
    const auto edge = [&](int64_t bin) { return static_cast<float>(bin) * (length / static_cast<float>(count)); };
    const auto clip = [&](double offset) {
      return static_cast<int64_t>(std::fmin(std::fmax(start + offset, 0), size));
    };
    std::vector<Bin> bins(count);
    for (int64_t bin = 0; bin < count; ++bin) bins[bin] = {clip(std::floor(edge(bin))), clip(std::ceil(edge(bin + 1)))};
    return bins;
  }

  static double PoolBin(const Reals& image, int64_t offset, int64_t width, const Bin& rows, const Bin& columns) {
    double maximum = rows.begin < rows.end && columns.begin < columns.end ? -HUGE_VAL : 0;
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      for (int64_t x = columns.begin; x < columns.end; ++x) maximum = std::max(maximum, image[offset + y * width + x]);
    }
    return maximum;
  }

  void Cost(CostContext& c) const {
    c.AddSteps(CostContext::Extent(c.dims(1, 0, 1)) * CostContext::Extent(c.dims(0, 1)));
  }
};

}  // namespace

absl::Status NonMaxSuppression::Infer(InferContext& c) const {
  if (c.dtype(0) != DType::kFloat32 || c.dtype(1) != DType::kFloat32) return Invalid("boxes and scores must be float");
  ABSL_RETURN_IF_ERROR(CheckDims(c, 0, "boxes", {Dim::Unknown(), Dim::Unknown(), 4}));
  ABSL_RETURN_IF_ERROR(CheckDims(c, 1, "scores", {c.dims(0)[0], Dim::Unknown(), c.dims(0)[1]}));
  ABSL_RETURN_IF_ERROR(CheckOneElement(c, 2, "number of boxes"));
  ABSL_RETURN_IF_ERROR(CheckOneElement(c, 3, "overlap threshold"));
  ABSL_RETURN_IF_ERROR(CheckOneElement(c, 4, "score threshold"));
  return c.Yield(DType::kInt64, {Dim::Unknown(), 3});
}

absl::Status NonMaxSuppression::Evaluate(EvalContext& c) const {
  const Tensor& scores = c.tensor(1);
  Sizes rows;
  for (int64_t entry = 0; entry < scores.size(0); ++entry) {
    const float* boxes = c.tensor(0).values<float>().data() + entry * scores.size(2) * 4;
    for (int64_t label = 0; label < scores.size(1); ++label) {
      const auto own =
          scores.values<float>().subspan((entry * scores.size(1) + label) * scores.size(2), scores.size(2));
      for (const int64_t box : Select(c, boxes, own)) rows.insert(rows.end(), {entry, label, box});
    }
  }
  return c.Yield(Tensor::Of({std::ssize(rows) / 3, 3}, rows));
}

Sizes NonMaxSuppression::Select(const EvalContext& c, const float* boxes, absl::Span<const float> scores) const {
  const int64_t limit = c.has(2) ? c.tensor(2).IntAt(0) : 0;
  const double most_overlap = RealsOr(c, 3, 1)[0];
  const double least_score = RealsOr(c, 4, 1)[0];
  Sizes candidates;
  for (int64_t i = 0; i < std::ssize(scores); ++i) {
    if (c.has(4) ? scores[i] > least_score : !std::isnan(scores[i])) candidates.push_back(i);
  }
  std::ranges::stable_sort(candidates, [&](int64_t a, int64_t b) { return scores[a] > scores[b]; });
  Sizes selected;
  for (const int64_t candidate : candidates) {
    if (std::ssize(selected) >= limit) break;
    const Box box = Box::Read(boxes + 4 * candidate, center_point_box);
    const auto covers = [&](int64_t better) {
      return box.IntersectionOverUnion(Box::Read(boxes + 4 * better, center_point_box)) > most_overlap;
    };
    if (std::ranges::none_of(selected, covers)) selected.push_back(candidate);
  }
  return selected;
}

void NonMaxSuppression::Cost(CostContext& c) const {
  // Far more boxes may be allowed than are ever kept.
  c.AddSteps(CostContext::Extent(c.dims(1)) * std::clamp(c.number(2).value_or(0), 0.0, 0x1p14));
}

absl::Status RoiAlign::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 1));
  ABSL_RETURN_IF_ERROR(CheckRank(c, 0, "image", 4));
  ABSL_RETURN_IF_ERROR(CheckDims(c, 1, "boxes", {Dim::Unknown(), 4}));
  ABSL_RETURN_IF_ERROR(CheckDims(c, 2, "batch indices", {c.dims(1)[0]}));
  ABSL_RETURN_IF_ERROR(CheckWindowList("the output size", {output_height, output_width}, 2, 1));
  if (!IsInteger(c.dtype(2))) return Invalid("the batch indices must be integers");
  return c.Yield(c.dtype(0), {c.dims(1)[0], c.dims(0)[1], output_height, output_width});
}

absl::Status RoiAlign::Evaluate(EvalContext& c) const {
  const Tensor& x = c.tensor(0);
  if (x.num_elements() == 0) return c.Yield(c.NewResult());
  const Reals image(x);
  const Reals boxes(c.tensor(1));
  std::vector<double> pooled;
  for (int64_t box = 0; box < c.tensor(1).size(0); ++box) {
    ABSL_ASSIGN_OR_RETURN(const int64_t entry, BatchEntry(c.tensor(2).DoubleAt(box), x));
    ABSL_ASSIGN_OR_RETURN(const auto rows, Bins(boxes[4 * box + 1], boxes[4 * box + 3], output_height, x.size(2)));
    ABSL_ASSIGN_OR_RETURN(const auto columns, Bins(boxes[4 * box], boxes[4 * box + 2], output_width, x.size(3)));
    for (int64_t channel = entry * x.size(1); channel < (entry + 1) * x.size(1); ++channel) {
      const auto pixel = [&](int64_t row, int64_t column) {
        return image[(channel * x.size(2) + row) * x.size(3) + column];
      };
      for (const Bin& row : rows) {
        for (const Bin& column : columns) pooled.push_back(PoolBin(row, column, pixel));
      }
    }
  }
  return c.YieldDoubles(pooled);
}

absl::StatusOr<std::vector<RoiAlign::Bin>> RoiAlign::Bins(double from, double to, int64_t count, int64_t size) const {
  constexpr double kMostSamples = 0x1p16;
  const float shift = coordinates == Coordinates::kHalfPixel ? 0.5F : 0;
  const float start = static_cast<float>(from) * spatial_scale - shift;
  float length = static_cast<float>(to) * spatial_scale - shift - start;
  if (coordinates == Coordinates::kOutputHalfPixel) length = std::max(length, 1.0F);
  const double step = length / static_cast<float>(count);
  const double samples = sampling_ratio > 0 ? static_cast<double>(sampling_ratio) : std::max(std::ceil(step), 0.0);
  if (std::isnan(samples) || samples > kMostSamples) return Invalid("a bin cannot have ", samples, " samples");
  std::vector<Bin> bins(count);
  for (int bin = 0; bin < count; ++bin) {
    for (int i = 0; i < samples; ++i)
      bins[bin].push_back(LinearSample::At(start + (bin + (i + 0.5) / samples) * step, size));
  }
  return bins;
}

double RoiAlign::PoolBin(const Bin& rows, const Bin& columns, absl::FunctionRef<double(int64_t, int64_t)> pixel) const {
  if (rows.empty() || columns.empty()) return 0;
  double sum = 0;
  double maximum = -HUGE_VAL;
  for (const LinearSample& y : rows) {
    for (const LinearSample& x : columns) {
      for (int corner = 0; corner < 4; ++corner) {
        const double term =
            y.weight[corner / 2] * x.weight[corner % 2] * pixel(y.index[corner / 2], x.index[corner % 2]);
        sum += term;
        maximum = std::max(maximum, term);
      }
    }
  }
  return mode == Mode::kMax ? maximum : sum / static_cast<double>(rows.size() * columns.size());
}

void RoiAlign::Cost(CostContext& c) const {
  double samples = CostContext::Extent({sampling_ratio, sampling_ratio});
  // Without a ratio there is about one sample for each element that a box covers.
  if (const Tensor* boxes = c.operands().constant(1); sampling_ratio <= 1 && boxes && IsFloat(boxes->dtype())) {
    const auto side = [&](int64_t i) {
      return std::abs((boxes->DoubleAt(i + 2) - boxes->DoubleAt(i)) * spatial_scale) + 1;
    };
    double area = 0;
    for (int64_t at = 0; at + 4 <= boxes->num_elements(); at += 4) area += side(at) * side(at + 1);
    samples = std::fmax(area / CostContext::Extent(c.result_dims(0, 1)) / CostContext::Extent(c.result_dims(2)), 1);
  }
  c.AddSteps(4 * CostContext::Extent(c.result_dims()) * samples);
}

LinearSample LinearSample::At(double coordinate, int64_t size) {
  const auto end = static_cast<double>(size);
  if (std::isnan(coordinate) || coordinate < -1 || coordinate > end) return {};
  coordinate = std::clamp(coordinate, 0.0, end - 1);
  const auto below = static_cast<int64_t>(coordinate);
  const double fraction = coordinate - std::floor(coordinate);
  return {{below, std::min(below + 1, size - 1)}, {1 - fraction, fraction}};
}

void RegisterDetectionOps(OpRegistry& registry) { registry.Register<MaxRoiPool, NonMaxSuppression, RoiAlign>(); }

}  // namespace graphopt::ops
