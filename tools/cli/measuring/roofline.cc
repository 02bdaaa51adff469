#include "tools/cli/measuring/roofline.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tools/cli/measuring/probe.h"
#include "tools/cli/output/terminal.h"

namespace graphopt::cli {
namespace {

// The least stays in a first-level cache, and the most in none.
constexpr int64_t kLeastBytes = int64_t{32} << 10U;
constexpr int64_t kMostBytes = int64_t{256} << 20U;

absl::StatusOr<double> RateOf(double work, const std::string& graph, const std::shared_ptr<const Backend>& backend) {
  ABSL_ASSIGN_OR_RETURN(const Model model, ProbeModel(graph));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> inputs, SampleInputs(model));
  ABSL_ASSIGN_OR_RETURN(const BestRun best, RunBest(model, backend, inputs));
  return work / std::max(best.steps, 1e-9);
}

std::string ProductOf(int64_t rows, int64_t depth, int64_t columns) {
  return absl::Substitute("g (float[$0,$1] x, float[$1,$2] const_w) => (y) { y = MatMul(x, const_w) }", rows, depth,
                          columns);
}

// A faster device needs a larger product to reach its rate.
absl::StatusOr<double> ArithmeticRate(const std::shared_ptr<const Backend>& backend) {
  double best = 0;
  for (int64_t side = 128; side <= 4096; side *= 2) {
    const auto count = static_cast<double>(3 * side * side * side);
    ABSL_ASSIGN_OR_RETURN(const double rate, RateOf(count, ProductOf(3 * side, side, side), backend));
    best = std::max(best, rate);
    if (count / rate > 1e-3) break;
  }
  return best;
}

}  // namespace

absl::StatusOr<Roofline> Roofline::Measure(const std::shared_ptr<const Backend>& backend,
                                           absl::Span<const StepInfo> steps) {
  const Progress progress("Measuring the limits");
  Roofline found;
  double most_others = 0;
  for (const StepInfo& step : steps) {
    found.all_weights_ += step.weight_bytes;
    most_others = std::max(most_others, step.other_bytes);
  }
  if (std::ranges::any_of(steps, [](const StepInfo& step) { return step.multiply_adds > 0; })) {
    ABSL_ASSIGN_OR_RETURN(found.multiply_adds_, ArithmeticRate(backend));
  }
  if (found.all_weights_ > 0) {
    // One row reads each weight once, and does little else.
    constexpr int64_t kColumns = 512, kRowBytes = kColumns * sizeof(float);
    const int64_t depth =
        static_cast<int64_t>(std::clamp<double>(found.all_weights_, kLeastBytes, kMostBytes)) / kRowBytes;
    ABSL_ASSIGN_OR_RETURN(found.weight_bytes_,
                          RateOf(static_cast<double>(depth * kRowBytes), ProductOf(1, depth, kColumns), backend));
  }
  for (int64_t bytes = kLeastBytes; bytes <= kMostBytes; bytes *= 4) {
    const auto size = static_cast<double>(bytes);
    const std::string graph = absl::Substitute("g (float[$0] x) => (y) { y = Neg(x) }", bytes / 2 / sizeof(float));
    ABSL_ASSIGN_OR_RETURN(found.other_bytes_[size], RateOf(size, graph, backend));
    if (size >= most_others) break;
  }
  // What a larger size reaches, a smaller one would too but for the time to start.
  double best = 0;
  for (auto& [bytes, rate] : std::views::reverse(found.other_bytes_)) rate = best = std::max(best, rate);
  return found;
}

Roofline::Floor Roofline::FloorOf(const StepInfo& step) const {
  const auto time = [](double work, double rate) { return rate > 0 ? work / rate : 0; };
  // The rate of the next smaller size, which is never too low.
  auto size = other_bytes_.upper_bound(step.other_bytes);
  if (size != other_bytes_.begin()) --size;
  return {time(step.multiply_adds, multiply_adds_),
          time(step.weight_bytes, weight_bytes_) + time(step.other_bytes, size->second)};
}

std::string Roofline::Describe() const {
  std::vector<std::string> parts;
  if (multiply_adds_ > 0) parts.push_back(absl::StrFormat("%.1f GFLOP/s", 2 * multiply_adds_ / 1e9));
  if (weight_bytes_ > 0) {
    parts.push_back(absl::StrFormat("%.1f GB/s for %s of weights", weight_bytes_ / 1e9,
                                    FormatBytes(static_cast<int64_t>(all_weights_))));
  }
  const auto& [bytes, rate] = *other_bytes_.rbegin();
  parts.push_back(
      absl::StrFormat("%.1f GB/s for %s of other tensors", rate / 1e9, FormatBytes(static_cast<int64_t>(bytes))));
  return absl::StrJoin(parts, ", ");
}

}  // namespace graphopt::cli
