#include "passes/quantize/ranges.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace graphopt::quantize {

void Histogram::Extend(absl::Span<const float> values) {
  has_values_ |= !values.empty();
  for (const float value : values) {
    if (std::isfinite(value)) least_ = std::min(least_, value), most_ = std::max(most_, value);
  }
}

void Histogram::Count(absl::Span<const float> values) {
  constexpr int64_t kBins = 4096;
  if (least_ == most_) return;
  counts_.resize(kBins);
  const double per_unit = 1 / width();
  for (const float value : values) {
    if (value == 0 || !std::isfinite(value)) continue;
    ++counts_[static_cast<int64_t>(std::clamp<double>((value - least_) * per_unit, 0, kBins - 1))];
  }
}

double Histogram::ErrorOf(double low, double high) const {
  const double step = (high - low) / UINT8_MAX, rounding = step * step / 12;
  double error = 0;
  for (size_t bin = 0; bin < counts_.size(); ++bin) {
    const double value = least_ + (static_cast<double>(bin) + 0.5) * width();
    const double beyond = value - std::clamp(value, low, high);
    error += static_cast<double>(counts_[bin]) * std::max(rounding, beyond * beyond);
  }
  return error;
}

// One end at a time, a few times over.
std::pair<double, double> Histogram::WithLeastError() const {
  constexpr int kRounds = 2, kSteps = 64;
  std::pair<double, double> best = {least_, most_};
  double least_error = ErrorOf(least_, most_);
  for (int turn = 0; turn < 2 * kRounds; ++turn) {
    for (int step = 1; step <= kSteps; ++step) {
      std::pair<double, double> ends = best;
      (turn % 2 == 0 ? ends.second : ends.first) = double{turn % 2 == 0 ? most_ : least_} * step / kSteps;
      const double error = ErrorOf(ends.first, ends.second);
      if (error < least_error) least_error = error, best = ends;
    }
  }
  return best;
}

std::pair<double, double> Histogram::Within(double percentile) const {
  const double spare = static_cast<double>(std::reduce(counts_.begin(), counts_.end())) * (1 - percentile / 100);
  const auto cut = [&](auto bin, const auto& end) {
    double passed = 0, bins = 0;
    for (; bin != end && (passed += static_cast<double>(*bin)) <= spare; ++bin) ++bins;
    return bins * width();
  };
  return {std::min(least_ + cut(counts_.begin(), counts_.end()), 0.0),
          std::max(most_ - cut(counts_.rbegin(), counts_.rend()), 0.0)};
}

Coding Histogram::Choose(const QuantizeOptions& options) const {
  using enum QuantizeOptions::Ranges;
  std::pair<double, double> ends = {least_, most_};
  if (!counts_.empty() && options.ranges == kLeastError) ends = WithLeastError();
  if (!counts_.empty() && options.ranges == kPercentile) ends = Within(options.percentile);
  const auto scale = static_cast<float>((ends.second - ends.first) / UINT8_MAX);
  if (!std::isnormal(scale)) return {};
  return {scale, std::clamp<int64_t>(std::lround(-ends.first / scale), 0, UINT8_MAX)};
}

}  // namespace graphopt::quantize
