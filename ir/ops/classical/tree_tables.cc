#include "ir/ops/classical/tree_tables.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace graphopt::ops {
namespace {

int64_t Negated(int64_t feature) { return -1 - feature; }

}  // namespace

TreeTables::TreeTables(DType dtype, int64_t num_branches, int64_t num_leaves)
    : dtype_(dtype), num_leaves_(num_leaves), tests_(3 * num_branches), bounds_(num_branches) {}

// x < bound is x <= this.
double TreeTables::JustBelow(double bound) const {
  if (bound == -HUGE_VAL) return NAN;
  return dtype_ == DType::kFloat32 ? std::nextafter(static_cast<float>(bound), -HUGE_VALF)
                                   : std::nextafter(bound, -HUGE_VAL);
}

int64_t TreeTables::NewTest() {
  tests_.resize(tests_.size() + 3);
  bounds_.emplace_back();
  return std::ssize(bounds_) - 1;
}

void TreeTables::SetTest(int64_t test, int64_t feature, double bound, int64_t if_true, int64_t if_false) {
  std::ranges::copy(std::array{feature, if_false, if_true}, tests_.begin() + 3 * test);
  bounds_[test] = bound;
}

// Each value takes two tests, one from either side.
void TreeTables::SetMembership(int64_t test, const Branch& branch, int64_t if_member, int64_t if_other) {
  for (const double value : branch.values) {
    const int64_t from_below = NewTest(), next = NewTest();
    SetTest(test, branch.feature, value, from_below, next);
    SetTest(from_below, Negated(branch.feature), -value, if_member, next);
    test = next;
  }
  const bool nan_is_true = branch.holds_for_nan || branch.mode == Mode::kUnequal;
  SetTest(test, branch.feature, HUGE_VAL, if_other, nan_is_true ? branch.if_true : branch.if_false);
}

void TreeTables::Set(int64_t number, const Branch& branch) {
  const auto& [feature, mode, values, holds_for_nan, if_true, if_false] = branch;
  if (mode == Mode::kUnequal) return SetMembership(number, branch, if_false, if_true);
  if (mode == Mode::kEqual || mode == Mode::kMember) return SetMembership(number, branch, if_true, if_false);
  if (std::isnan(values[0])) return SetMembership(number, branch, if_true, if_false);
  // A test fails for NaN. So where the branch holds for it, the test is that of the opposite.
  const bool faces_up = (mode == Mode::kAtLeast || mode == Mode::kAbove) != holds_for_nan;
  const bool is_strict = (mode == Mode::kBelow || mode == Mode::kAbove) != holds_for_nan;
  const double bound = faces_up ? -values[0] : values[0];
  SetTest(number, faces_up ? Negated(feature) : feature, is_strict ? JustBelow(bound) : bound,
          holds_for_nan ? if_false : if_true, holds_for_nan ? if_true : if_false);
}

Expr TreeTables::Apply(const Forest& op, Expr x, const Sizes& roots, std::vector<Vote> votes) const {
  if (op.tally == Forest::Tally::kSum) std::erase_if(votes, [](const Vote& vote) { return vote.weight == 0; });
  std::ranges::stable_sort(votes, {}, &Vote::leaf);
  Sizes ends(num_leaves_), targets;
  std::vector<double> weights;
  for (const auto& [leaf, target, weight] : votes) ++ends[leaf], targets.push_back(target), weights.push_back(weight);
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  const auto constant = [&](const Tensor& tensor) { return Expr(x.builder(), x.builder().Constant(tensor)); };
  const auto reals = [&](const std::vector<double>& all) {
    return constant(Tensor::FromDoubles(dtype_, {std::ssize(all)}, all));
  };
  const auto ints = [&](Sizes all, Sizes sizes = {}) {
    // What is out of range stays so.
    for (int64_t& one : all) one = std::clamp<int64_t>(one, INT32_MIN, INT32_MAX);
    return constant(Tensor::FromInts(DType::kInt32, sizes.empty() ? Sizes{std::ssize(all)} : std::move(sizes), all));
  };
  return x.CastTo(dtype_).Apply(op, ints(tests_, {std::ssize(bounds_), 3}), reals(bounds_), ints(roots), ints(ends),
                                ints(targets), reals(weights));
}

}  // namespace graphopt::ops
