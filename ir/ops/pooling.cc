#include "graphopt/ir/ops/pooling.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/numeric.h"
#include "ir/ops/operand_checks.h"
#include "ir/ops/reals.h"
#include "ir/ops/sliding_window.h"

namespace graphopt::ops {
namespace {

absl::StatusOr<Type> PooledType(const InferContext& c, const Windowing& window, bool ceil_mode) {
  if (!IsNumeric(c.dtype(0))) return Invalid("it takes numbers, not ", Name(c.dtype(0)));
  ABSL_RETURN_IF_ERROR(CheckRankAtLeast(c, 0, "image", 3));
  ABSL_ASSIGN_OR_RETURN(Dims dims, CountPlaces(window, Spatial(c.dims(0)), ToDims(window.kernel_shape), ceil_mode));
  dims.insert(dims.begin(), c.dims(0).begin(), c.dims(0).begin() + 2);
  return Type{c.dtype(0), std::move(dims)};
}

// One place of the window on one channel.
struct Place {
  const WindowRun* run;
  int64_t index_in_run;
  // Of the channel's first element in the image, and of this place in the result.
  int64_t channel_offset;
  int64_t result_offset;

  int64_t num_taps() const { return run->num_taps; }
  // Into the channel; negative outside it.
  int64_t offset(int64_t tap) const { return run->offset(tap, index_in_run); }
};

Tensor Pool(const EvalContext& c, const Windowing& window, absl::FunctionRef<double(const Place&)> summarize) {
  Tensor result = c.NewResult();
  if (result.num_elements() == 0) return result;
  const Sizes spatial = Spatial(c.tensor(0).sizes());
  const int64_t plane = CountBetween(spatial, 0);
  const int64_t num_places = CountBetween(result.sizes(), 2);
  std::vector<double> summaries;
  ForEachWindowRun(window, window.ResolvePads(spatial), spatial, Spatial(result.sizes()), [&](const WindowRun& run) {
    summaries.resize(run.count);
    for (int64_t channel = 0; channel < result.size(0) * result.size(1); ++channel) {
      const int64_t first = channel * num_places + run.first;
      for (int64_t i = 0; i < run.count; ++i) summaries[i] = summarize({&run, i, channel * plane, first + i});
      WriteReals(summaries, result, first);
    }
  });
  return result;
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
    ABSL_ASSIGN_OR_RETURN(Type type, PooledType(c, window, ceil_mode));
    return c.Yield(std::move(type));
  }

  absl::Status Evaluate(EvalContext& c) const {
    const Reals image(c.tensor(0));
    return c.Yield(Pool(c, window, [&](const Place& place) {
      double sum = 0;
      for (int64_t tap = 0; tap < place.num_taps(); ++tap) {
        if (place.offset(tap) >= 0) sum += std::pow(std::abs(image[place.channel_offset + place.offset(tap)]), p);
      }
      return std::pow(sum, 1 / static_cast<double>(p));
    }));
  }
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
  ABSL_ASSIGN_OR_RETURN(const Type type, PooledType(c, window, ceil_mode));
  return c.YieldAll({type, {DType::kInt64, type.shape}});
}

absl::Status MaxPool::Evaluate(EvalContext& c) const {
  const Reals image(c.tensor(0));
  const Sizes spatial = Spatial(c.tensor(0).sizes());
  const double lowest = IsFloat(c.tensor(0).dtype()) ? -HUGE_VAL : RoundAndSaturate(-HUGE_VAL, c.tensor(0).dtype());
  Tensor positions = c.num_results() > 1 ? c.NewResult(1) : Tensor(DType::kInt64, {0});
  const absl::Span<int64_t> position = positions.mutable_values<int64_t>();
  Tensor maxima = Pool(c, window, [&](const Place& place) {
    double best = lowest;
    int64_t best_offset = -1;
    for (int64_t tap = 0; tap < place.num_taps(); ++tap) {
      if (place.offset(tap) < 0) continue;
      const double value = image[place.channel_offset + place.offset(tap)];
      if (best_offset < 0 || value > best || std::isnan(best)) best = value, best_offset = place.offset(tap);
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
  ABSL_ASSIGN_OR_RETURN(Type type, PooledType(c, window, ceil_mode));
  return c.Yield(std::move(type));
}

absl::Status AveragePool::Evaluate(EvalContext& c) const {
  const Reals image(c.tensor(0));
  return c.Yield(Pool(c, window, [&](const Place& place) {
    double sum = 0;
    double count = 0;
    for (int64_t tap = 0; tap < place.num_taps(); ++tap) {
      const int64_t offset = place.offset(tap);
      if (offset >= 0) sum += image[place.channel_offset + offset];
      if (offset >= 0 || (count_include_pad && offset == WindowRun::kPadding)) ++count;
    }
    return sum / std::max(count, 1.0);
  }));
}

absl::Status GlobalAveragePool::Infer(InferContext& c) const { return InferGlobalPool(c); }

absl::Status GlobalAveragePool::Evaluate(EvalContext& c) const {
  return PoolGlobally(c, [](const std::vector<double>& channel) {
    return std::accumulate(channel.begin(), channel.end(), 0.0) / static_cast<double>(channel.size());
  });
}

absl::Status GlobalMaxPool::Infer(InferContext& c) const { return InferGlobalPool(c); }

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
