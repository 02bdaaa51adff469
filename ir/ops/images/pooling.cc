#include "graphopt/ir/ops/pooling.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/ops/common/reals.h"
#include "ir/ops/common/strided.h"
#include "ir/ops/images/sliding_window.h"
#include "ir/types/finite.h"
#include "ir/types/numeric.h"

namespace graphopt::ops {
namespace {

void CountTaps(const Windowing& window, CostContext& c) {
  const double taps = std::min(CostContext::Extent(ToDims(window.kernel_shape)), CostContext::Extent(c.dims(0, 2)));
  c.AddSteps(CostContext::Extent(c.result_dims()) * taps);
}

absl::StatusOr<Type> PooledType(InferContext& c, const Windowing& window, bool ceil_mode, SamePads same) {
  if (!IsNumeric(c.dtype(0))) return Invalid("it takes numbers, not ", Name(c.dtype(0)));
  ABSL_RETURN_IF_ERROR(CheckRankAtLeast(c, 0, "image", 3));
  ABSL_ASSIGN_OR_RETURN(Dims dims, PooledDims(c, 0, window, ceil_mode, same));
  return Type{c.dtype(0), std::move(dims)};
}

// Which of NaN, an infinity and the lowest float ONNX Runtime gives for a maximum depends on the rank and on the order
// of the elements.
void DisputeOddMaxima(InferContext& c) {
  if (c.constant(0) && !IsAllFinite(*c.constant(0))) c.Dispute();
}

// One place of the window on one channel.
struct Place {
  // Into the channel, of the taps that lie within the image.
  Sizes offsets;
  // The number of taps that lie within the padded image.
  double padded_taps = 1;
  // Of the channel's first element in the image, and of this place in the result.
  int64_t channel_offset = 0;
  int64_t result_offset = 0;
};

// It takes no time for the taps outside the image, however many they are.
Place PlaceAt(const Windowing& window, const Sizes& pads, const Sizes& spatial, const Sizes& index) {
  Place place{.offsets = {0}};
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t start = index[axis] * window.strides[axis] - pads[axis];
    const int64_t gap = window.dilations[axis];
    const auto taps_before = [&](int64_t end) {
      return std::clamp<int64_t>((end - start + gap - 1) / gap, 0, window.kernel_shape[axis]);
    };
    place.padded_taps *= static_cast<double>(taps_before(spatial[axis] + pads[axis + window.rank()]));
    const int64_t first = taps_before(0), end = taps_before(spatial[axis]);
    for (const int64_t outer : std::exchange(place.offsets, {})) {
      for (int64_t tap = first; tap < end; ++tap) place.offsets.push_back(outer * spatial[axis] + start + tap * gap);
    }
  }
  return place;
}

Tensor Pool(const EvalContext& c, const Windowing& window, SamePads same,
            absl::FunctionRef<double(const Place&)> summarize) {
  std::vector<double> summaries(CountBetween(c.result_sizes(), 0));
  if (summaries.empty()) return c.NewResult();
  const Sizes spatial = Spatial(c.tensor(0).sizes());
  const Sizes places = Spatial(c.result_sizes());
  const Sizes pads = PoolPads(window, spatial, same);
  const int64_t plane = CountBetween(spatial, 0);
  const int64_t num_places = CountBetween(places, 0);
  Sizes index(places.size());
  for (int64_t first = 0; first < num_places; ++first, Advance(index, places)) {
    Place place = PlaceAt(window, pads, spatial, index);
    for (place.result_offset = first; place.result_offset < std::ssize(summaries); place.result_offset += num_places) {
      summaries[place.result_offset] = summarize(place);
      place.channel_offset += plane;
    }
  }
  return Tensor::FromDoubles(c.result_type().dtype, c.result_sizes(), summaries);
}

// What a window that holds only padding gives.
double LowestOf(DType dtype) {
  if (!IsFloat(dtype)) return RoundAndSaturate(-HUGE_VAL, dtype);
  return dtype == DType::kFloat64 ? std::numeric_limits<double>::lowest() : std::numeric_limits<float>::lowest();
}

int64_t ToColumnMajor(int64_t offset, const Sizes& sizes) {
  int64_t reversed = 0;
  for (auto size = sizes.rbegin(); size != sizes.rend(); offset /= *size++)
    reversed = reversed * *size + offset % *size;
  return reversed;
}

absl::Status InferGlobalPool(InferContext& c) {
  ABSL_RETURN_IF_ERROR(CheckFloats(c, 0, 0));
  ABSL_RETURN_IF_ERROR(CheckRankAtLeast(c, 0, "image", 2));
  Dims dims = c.dims(0);
  std::fill(dims.begin() + 2, dims.end(), 1);
  return c.Yield(c.dtype(0), std::move(dims));
}

absl::Status PoolGlobally(EvalContext& c, absl::FunctionRef<double(const std::vector<double>&)> summarize) {
  std::vector<double> summaries(CountBetween(c.result_sizes(), 0));
  std::vector<double> channel(CountBetween(c.tensor(0).sizes(), 2));
  for (int64_t i = 0; i < std::ssize(summaries); ++i) {
    ReadReals(c.tensor(0), i * std::ssize(channel), absl::MakeSpan(channel));
    summaries[i] = summarize(channel);
  }
  return c.YieldDoubles(summaries);
}

// The p-norm of each window.
struct LpPool {
  static constexpr OpInfo kInfo{"LpPool", 1};
  Windowing window;
  bool ceil_mode = false;
  int64_t p = 2;

  void Fields(FieldVisitor& f) { window.Fields(f), f("ceil_mode", ceil_mode), f("p", p); }
  void Normalize(const InferContext& c) { window.FillDefaults(c.rank(0) - 2); }

  absl::Status Infer(InferContext& c) const {
    ABSL_ASSIGN_OR_RETURN(Type type, PooledType(c, window, ceil_mode, SamePads::kIgnoreGaps));
    return c.Yield(std::move(type));
  }

  absl::Status Evaluate(EvalContext& c) const {
    const Reals image(c.tensor(0));
    return c.Yield(Pool(c, window, SamePads::kIgnoreGaps, [&](const Place& place) {
      double sum = 0;
      for (const int64_t offset : place.offsets) sum += std::pow(std::abs(image[place.channel_offset + offset]), p);
      return std::pow(sum, 1 / static_cast<double>(p));
    }));
  }

  void Cost(CostContext& c) const { CountTaps(window, c); }
};

struct GlobalLpPool {
  static constexpr OpInfo kInfo{"GlobalLpPool", 1};
  int64_t p = 2;

  void Fields(FieldVisitor& f) { f("p", p); }
  absl::Status Infer(InferContext& c) const { return InferGlobalPool(c); }

  absl::Status Evaluate(EvalContext& c) const {
    return PoolGlobally(c, [&](const std::vector<double>& channel) {
      double sum = 0;
      for (const double value : channel) sum += std::pow(std::abs(value), p);
      return std::pow(sum, 1 / static_cast<double>(p));
    });
  }
};

}  // namespace

void MaxPool::Normalize(const InferContext& c) { window.FillDefaults(c.rank(0) - 2); }

absl::Status MaxPool::Infer(InferContext& c) const {
  ABSL_ASSIGN_OR_RETURN(const Type type, PooledType(c, window, ceil_mode, SamePads::kIgnoreGaps));
  DisputeOddMaxima(c);
  return c.YieldAll({type, {DType::kInt64, type.shape}});
}

void MaxPool::Cost(CostContext& c) const { CountTaps(window, c); }

absl::Status MaxPool::Evaluate(EvalContext& c) const {
  const Reals image(c.tensor(0));
  const Sizes spatial = Spatial(c.tensor(0).sizes());
  const double lowest = LowestOf(c.tensor(0).dtype());
  Tensor positions = c.num_results() > 1 ? c.NewResult(1) : Tensor(DType::kInt64, {0});
  const absl::Span<int64_t> position = positions.mutable_values<int64_t>();
  Tensor maxima = Pool(c, window, SamePads::kIgnoreGaps, [&](const Place& place) {
    double best = lowest;
    int64_t best_offset = -1;
    for (const int64_t offset : place.offsets) {
      const double value = image[place.channel_offset + offset];
      if (best_offset < 0 || value > best || std::isnan(best)) best = value, best_offset = offset;
    }
    if (position.empty()) return best;
    if (storage_order && best_offset >= 0) best_offset = ToColumnMajor(best_offset, spatial);
    position[place.result_offset] = best_offset < 0 ? -1 : place.channel_offset + best_offset;
    return best;
  });
  return c.YieldAll({std::move(maxima), std::move(positions)});
}

void AveragePool::Normalize(const InferContext& c) { window.FillDefaults(c.rank(0) - 2); }

absl::Status AveragePool::Infer(InferContext& c) const {
  ABSL_ASSIGN_OR_RETURN(Type type, PooledType(c, window, ceil_mode, SamePads::kCoverGaps));
  return c.Yield(std::move(type));
}

void AveragePool::Cost(CostContext& c) const { CountTaps(window, c); }

absl::Status AveragePool::Evaluate(EvalContext& c) const {
  const Reals image(c.tensor(0));
  return c.Yield(Pool(c, window, SamePads::kCoverGaps, [&](const Place& place) {
    double sum = 0;
    for (const int64_t offset : place.offsets) sum += image[place.channel_offset + offset];
    if (counts_overhang()) return sum / static_cast<double>(CountBetween(window.kernel_shape, 0));
    return sum / std::max(count_include_pad ? place.padded_taps : static_cast<double>(place.offsets.size()), 1.0);
  }));
}

absl::Status GlobalAveragePool::Infer(InferContext& c) const { return InferGlobalPool(c); }

absl::Status GlobalAveragePool::Evaluate(EvalContext& c) const {
  return PoolGlobally(c, [](const std::vector<double>& channel) {
    return std::accumulate(channel.begin(), channel.end(), 0.0) / std::max(static_cast<double>(channel.size()), 1.0);
  });
}

absl::Status GlobalMaxPool::Infer(InferContext& c) const {
  DisputeOddMaxima(c);
  return InferGlobalPool(c);
}

absl::Status GlobalMaxPool::Evaluate(EvalContext& c) const {
  return PoolGlobally(c, [](const std::vector<double>& channel) {
    double best = channel.empty() ? -HUGE_VAL : channel[0];
    for (const double value : channel) best = std::fmax(best, value);
    return best;
  });
}

void RegisterPoolingOps(OpRegistry& registry) {
  registry.Register<AveragePool, GlobalAveragePool, GlobalLpPool, GlobalMaxPool, LpPool, MaxPool>();
}

}  // namespace graphopt::ops
