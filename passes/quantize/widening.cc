#include "passes/quantize/widening.h"

#include <algorithm>
#include <cmath>

namespace graphopt::quantize {
namespace {

struct Step {
  int unit;
  // Of the sum of the squared effects.
  double gain;
  double cost;
  bool reaches_floats;
};

// A guess at the share of a layer's squared effect that its second form leaves.
double ShareLeftBy(Form form) {
  if (form == Form::kFloat) return 0;
  return form == Form::kEightBitBlocks ? 1.0 / 256 : 1.0 / 8;
}

}  // namespace

WideningOrder OrderWidening(const std::vector<Candidate>& candidates, double most_share) {
  // Floats take four times the bytes. A layer is sensitive if its share of the error is so many times its share of the
  // savings, and not negligible.
  constexpr double kCostOfFloats = 4, kDisproportion = 2, kLeastShare = 0.01, kLargestEffect = 1e6;
  std::vector<Step> steps;
  double squares = 0, savings = 0;
  for (int unit = 0; unit < std::ssize(candidates); ++unit) {
    const auto& [forms, effect, saving] = candidates[unit];
    if (forms.size() == 1) continue;
    const double square = std::pow(std::min(effect, kLargestEffect), 2), left = square * ShareLeftBy(forms[1]);
    const double cost = std::max(saving, 1.0);
    if (forms.size() > 2) steps.push_back({unit, square - left, cost, false});
    steps.push_back({unit, forms.size() > 2 ? left : square, kCostOfFloats * cost, true});
    squares += square;
    savings += cost;
  }
  std::ranges::stable_sort(steps, std::greater(), [](const Step& step) { return step.gain / step.cost; });

  WideningOrder order;
  std::vector<int> later;
  double budget = most_share * savings;
  for (const auto& [unit, gain, cost, reaches_floats] : steps) {
    const bool is_sensitive = gain > squares * std::max(kDisproportion * cost / savings, kLeastShare);
    if (reaches_floats || !is_sensitive || cost > budget) {
      later.push_back(unit);
      continue;
    }
    order.steps.push_back(unit);
    squares -= gain;
    budget -= cost;
  }
  order.worthwhile = order.steps.size();
  order.steps.insert(order.steps.end(), later.begin(), later.end());
  return order;
}

std::vector<Form> FormsAfter(const std::vector<Candidate>& candidates, absl::Span<const int> steps) {
  std::vector<size_t> taken(candidates.size());
  for (const int unit : steps) ++taken[unit];
  std::vector<Form> forms(candidates.size());
  for (size_t unit = 0; unit < forms.size(); ++unit) forms[unit] = candidates[unit].forms[taken[unit]];
  return forms;
}

}  // namespace graphopt::quantize
