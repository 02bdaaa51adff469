// Ops that read an image at coordinates that are computed at run time.
#include <cmath>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/ops/common/matrix_product.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/ops/common/reals.h"
#include "ir/ops/common/strided.h"
#include "ir/ops/images/grid_sample.h"
#include "ir/ops/images/resize_taps.h"
#include "ir/ops/images/sliding_window.h"
#include "ir/types/numeric.h"

namespace graphopt::ops {
namespace {

// A Conv whose taps are moved, and weighted, anew at each place. Operands: image, weights, offsets [batch, offset group
// and tap and axis, places...], [bias], [mask [batch, offset group and tap, places...]].
struct DeformConv {
  static constexpr OpInfo kInfo{"DeformConv", 3};
  Windowing window;
  int64_t group = 1;
  int64_t offset_group = 1;

  void Fields(FieldVisitor& f) {
    f("kernel_shape", window.kernel_shape), f("strides", window.strides), f("dilations", window.dilations);
    f("pads", window.pads), f("group", group), f("offset_group", offset_group);
  }
  void Normalize(const InferContext& c) { NormalizeWindow(window, c.dims(1)); }

  absl::Status Infer(InferContext& c) const {
    ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 4));
    ABSL_RETURN_IF_ERROR(CheckRankAtLeast(c, 0, "image", 3));
    ABSL_RETURN_IF_ERROR(CheckRank(c, 1, "weights", c.rank(0)));
    const Dim& channels = c.dims(0)[1];
    if (offset_group < 1 || offset_group > INT32_MAX ||
        (channels.is_static() && channels.value() % offset_group != 0)) {
      return Invalid(channels.ToString(), " channels cannot form ", offset_group, " offset groups");
    }
    ABSL_ASSIGN_OR_RETURN(const Dims dims, ConvolvedDims(window, group, c.dims(0), c.dims(1)));
    ABSL_RETURN_IF_ERROR(CheckDims(c, 3, "bias", {dims[1]}));
    Dims per_tap = dims;
    per_tap[1] = Product(Spatial(c.dims(1))) * offset_group;
    ABSL_RETURN_IF_ERROR(CheckDims(c, 4, "mask", per_tap));
    per_tap[1] = per_tap[1] * window.rank();
    ABSL_RETURN_IF_ERROR(CheckDims(c, 2, "offsets", per_tap));
    return c.Yield(c.dtype(0), dims);
  }

  absl::Status Evaluate(EvalContext& c) const {
    const Sizes sizes = c.result_sizes();
    const Reals image(c.tensor(0));
    const std::vector<double> weights = c.tensor(1).ToDoubles();
    const std::vector<double> bias = RealsOr(c, 3, sizes[1]);
    const int64_t depth = CountBetween(c.tensor(1).sizes(), 1);
    const int64_t filters = sizes[1] / group;
    const int64_t num_places = CountBetween(sizes, 2);
    std::vector<double> sums;
    for (int64_t i = 0; i < sizes[0] * sizes[1]; ++i) sums.insert(sums.end(), num_places, bias[i % sizes[1]]);
    for (int64_t entry = 0; entry < sizes[0] && !sums.empty(); ++entry) {
      const std::vector<double> columns = SampleColumns(c, image, entry);
      for (int64_t i = 0; i < group; ++i) {
        MultiplyAdd(weights.data() + i * filters * depth, columns.data() + i * depth * num_places,
                    sums.data() + (entry * group + i) * filters * num_places, filters, depth, num_places);
      }
    }
    return c.YieldDoubles(sums);
  }

  // What the taps read in one batch entry, as [channel, tap, place].
  std::vector<double> SampleColumns(const EvalContext& c, const Reals& image, int64_t entry) const {
    const Tensor& x = c.tensor(0);
    const Sizes places = Spatial(c.result_sizes());
    const int64_t num_places = CountBetween(places, 0);
    const int64_t num_taps = CountBetween(window.kernel_shape, 0);
    const int64_t plane = CountBetween(x.sizes(), 2);
    const int64_t channels = x.size(1) / offset_group;
    const int rank = window.rank();
    Sampler sampler(Spatial(x.sizes()), Interpolation::kLinear, Outside::kZeros, false);
    std::vector<double> columns(x.size(1) * num_taps * num_places);
    std::vector<double> point(rank);
    Sizes tap(rank);
    Sizes place(rank);
    for (int64_t row = 0; row < offset_group * num_taps; ++row, Advance(tap, window.kernel_shape)) {
      const int64_t mask_row = entry * offset_group * num_taps + row;
      for (int64_t i = 0; i < num_places; ++i, Advance(place, places)) {
        for (int axis = 0; axis < rank; ++axis) {
          const int64_t at =
              place[axis] * window.strides[axis] + tap[axis] * window.dilations[axis] - window.pads[axis];
          point[axis] = static_cast<double>(at) + c.tensor(2).DoubleAt((mask_row * rank + axis) * num_places + i);
        }
        sampler.MoveTo(point);
        const double mask = c.has(4) ? c.tensor(4).DoubleAt(mask_row * num_places + i) : 1;
        const int64_t first = row / num_taps * channels;
        for (int64_t channel = first; channel < first + channels; ++channel) {
          columns[(channel * num_taps + row % num_taps) * num_places + i] =
              mask * sampler.Read(image, (entry * x.size(1) + channel) * plane);
        }
      }
    }
    return columns;
  }

  void Cost(CostContext& c) const {
    c.AddProducts(c.result_dims(), c.dims(1, 1));
    c.AddSteps(CostContext::Extent(c.dims(2)) * CostContext::Extent(c.dims(0, 1, 2)) *
               std::pow(4, c.dims(0, 2).size()));
  }
};

}  // namespace

absl::Status GridSample::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 1, 1));
  ABSL_RETURN_IF_ERROR(CheckRankAtLeast(c, 0, "image", 3));
  Dims grid(c.rank(0), Dim::Unknown());
  grid.front() = c.dims(0)[0];
  grid.back() = c.rank(0) - 2;
  ABSL_RETURN_IF_ERROR(CheckDims(c, 1, "grid", grid));
  Dims dims = {c.dims(0)[0], c.dims(0)[1]};
  dims.insert(dims.end(), c.dims(1).begin() + 1, c.dims(1).end() - 1);
  return c.Yield(c.dtype(0), std::move(dims));
}

absl::Status GridSample::Evaluate(EvalContext& c) const {
  const Tensor& x = c.tensor(0);
  if (!IsNumeric(x.dtype())) return Unsupported("it samples only numbers, not ", Name(x.dtype()));
  const Reals image(x);
  const Reals grid(c.tensor(1));
  const int64_t plane = CountBetween(x.sizes(), 2);
  const int64_t num_places = CountBetween(c.result_sizes(), 2);
  Sampler sampler(Spatial(x.sizes()), mode, padding_mode, align_corners);
  std::vector<double> point(x.rank() - 2);
  std::vector<double> samples(x.size(0) * x.size(1) * num_places);
  for (int64_t i = 0; i < x.size(0) * num_places; ++i) {
    for (int64_t axis = 0; axis < std::ssize(point); ++axis) {
      point[axis] = Coordinate(grid[(i + 1) * std::ssize(point) - 1 - axis], x.size(axis + 2));
    }
    sampler.MoveTo(point);
    const int64_t first = i / num_places * x.size(1);
    for (int64_t channel = first; channel < first + x.size(1); ++channel) {
      samples[channel * num_places + i % num_places] = sampler.Read(image, channel * plane);
    }
  }
  return c.YieldDoubles(samples);
}

double GridSample::Coordinate(double from_grid, int64_t size) const {
  const double fraction = (from_grid + 1) / 2;
  return align_corners ? fraction * static_cast<double>(size - 1) : fraction * static_cast<double>(size) - 0.5;
}

void GridSample::Cost(CostContext& c) const {
  c.AddSteps(CostContext::Extent(c.result_dims()) * std::pow(4, c.dims(0, 2).size()));
}

void Sampler::MoveTo(const std::vector<double>& point) {
  taps_ = {{0, 1}};
  for (size_t axis = 0; axis < spatial_.size(); ++axis) AddAxis(point[axis], spatial_[axis]);
}

double Sampler::Read(const Reals& image, int64_t channel_offset) const {
  double sum = 0;
  for (const Tap& tap : taps_) sum += tap.weight * image[channel_offset + tap.offset];
  return sum;
}

void Sampler::AddAxis(double coordinate, int64_t size) {
  constexpr double kFarOutside = 0x1p40;
  constexpr double kCubicParameter = -0.75;
  coordinate = std::fmin(std::fmax(coordinate, -kFarOutside), kFarOutside);
  const bool is_nearest = interpolation_ == Interpolation::kNearest;
  const int64_t radius = interpolation_ == Interpolation::kCubic ? 2 : 1;
  if (is_nearest) coordinate = std::nearbyint(static_cast<float>(coordinate));
  const auto below = static_cast<int64_t>(std::floor(coordinate));
  std::swap(taps_, previous_);
  taps_.clear();
  for (int64_t index = below - radius + 1; index <= below + (is_nearest ? 0 : radius); ++index) {
    const double distance = std::abs(static_cast<double>(index) - coordinate);
    const double weight = radius == 2 ? CubicWeight(distance, kCubicParameter) : 1 - distance;
    const int64_t source = SourceOf(index, size);
    if (source < 0) continue;
    for (const Tap& tap : previous_) taps_.push_back({tap.offset * size + source, tap.weight * weight});
  }
}

int64_t Sampler::SourceOf(int64_t index, int64_t size) const {
  if (index >= 0 && index < size) return index;
  if (outside_ == Outside::kZeros || size == 0) return -1;
  if (outside_ == Outside::kBorder || size == 1) return index < 0 ? 0 : size - 1;
  // The mirrors are at the centers of the outer elements if corners align, and at their edges otherwise.
  const int64_t period = align_corners_ ? 2 * size - 2 : 2 * size;
  const int64_t phase = (index % period + period) % period;
  return phase < size ? phase : period - phase - (align_corners_ ? 0 : 1);
}

void RegisterSamplingOps(OpRegistry& registry) { registry.Register<DeformConv, GridSample>(); }

}  // namespace graphopt::ops
