#include "ir/ops/classical/forest.h"

#include <algorithm>
#include <cmath>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "ir/ops/common/operand_checks.h"

namespace graphopt::ops {
namespace {

template <typename T>
absl::Status PredictAll(const Forest& op, EvalContext& c) {
  std::vector<Tensor> tables;
  for (int i = Forest::kTests; i < Forest::kNumOperands; ++i) tables.push_back(c.tensor(i));
  ABSL_ASSIGN_OR_RETURN(const Trees<T> trees, Trees<T>::Read(op, tables));
  const Tensor& x = c.tensor(Forest::kRows);
  ABSL_RETURN_IF_ERROR(trees.CheckFeatures(x.size(1)));
  Tensor result = c.NewResult();
  trees.Predict(x.values<T>().data(), x.size(0), x.size(1), result.mutable_values<T>().data());
  return c.Yield(std::move(result));
}

}  // namespace

template <typename T>
absl::StatusOr<Trees<T>> Trees<T>::Read(const Forest& op, absl::Span<const Tensor> tables) {
  const auto ints = [&](int operand) { return tables[operand - Forest::kTests].values<int32_t>(); };
  const auto reals = [&](int operand) { return tables[operand - Forest::kTests].template values<T>(); };
  const int64_t num_tests = std::ssize(reals(Forest::kBounds)), num_leaves = std::ssize(ints(Forest::kLeafEnds));
  if (num_tests + num_leaves > INT32_MAX) return Invalid("the trees have too many nodes");
  Trees trees;
  trees.op_ = op;
  trees.num_tests_ = num_tests;
  bool is_sound = true;
  const auto place_of = [&](int32_t node) {
    is_sound &= node >= -num_leaves && node < num_tests;
    return static_cast<int32_t>(node < 0 ? num_tests - 1 - node : node);
  };
  for (int64_t i = 0; i < num_tests; ++i) {
    const auto test = ints(Forest::kTests).subspan(3 * i, 3);
    trees.tests_.push_back({reals(Forest::kBounds)[i],
                            test[0] < 0 ? T{-1} : T{1},
                            static_cast<uint32_t>(std::max(test[0], -1 - test[0])),
                            {place_of(test[1]), place_of(test[2])}});
    trees.features_ = std::max({trees.features_, int64_t{test[0]} + 1, -int64_t{test[0]}});
  }
  trees.leaf_ends_ = {0};
  for (int32_t leaf = 0; leaf < num_leaves; ++leaf) {
    trees.tests_.push_back({NAN, 1, 0, {place_of(-1 - leaf), leaf}});
    trees.leaf_ends_.push_back(ints(Forest::kLeafEnds)[leaf]);
  }
  std::ranges::transform(ints(Forest::kRoots), std::back_inserter(trees.roots_), place_of);
  for (size_t i = 0; const int32_t target : ints(Forest::kTargets)) {
    if (target < 0 || target >= op.targets) return Invalid("a leaf votes for target ", target, " of ", op.targets);
    trees.votes_.push_back({target, reals(Forest::kWeights)[i++]});
  }
  if (!is_sound || !std::ranges::is_sorted(trees.leaf_ends_) || trees.leaf_ends_.back() != std::ssize(trees.votes_))
    return Invalid("a tree refers to a node that is not there");
  if (trees.HasCycle()) return Invalid("a tree has a cycle");
  return trees;
}

// Takes away the tests that none leads to, until all are gone or those on a cycle are left.
template <typename T>
bool Trees<T>::HasCycle() const {
  const int64_t num_tests = num_tests_;
  std::vector<int64_t> ways_in(tests_.size()), gone;
  for (int64_t i = 0; i < num_tests; ++i) ++ways_in[tests_[i].next[0]], ++ways_in[tests_[i].next[1]];
  for (int64_t i = 0; i < num_tests; ++i) {
    if (ways_in[i] == 0) gone.push_back(i);
  }
  for (size_t i = 0; i < gone.size(); ++i) {
    for (const int32_t next : tests_[gone[i]].next) {
      if (--ways_in[next] == 0 && next < num_tests) gone.push_back(next);
    }
  }
  return std::ssize(gone) < num_tests;
}

template <typename T>
absl::Status Trees<T>::CheckFeatures(int64_t features) const {
  const int64_t needed = std::max<int64_t>(features_, 1);
  return features >= needed ? absl::OkStatus()
                            : Invalid("the trees read ", needed, " features, but there are ", features);
}

template <typename T>
void Trees<T>::Tally(int32_t leaf, T* result) const {
  for (int32_t i = leaf_ends_[leaf]; i < leaf_ends_[leaf + 1]; ++i) {
    const auto& [target, weight] = votes_[i];
    if (op_.tally == Forest::Tally::kSum) {
      result[target] += weight;
    } else {
      result[target] =
          op_.tally == Forest::Tally::kMin ? std::fmin(result[target], weight) : std::fmax(result[target], weight);
    }
  }
}

// A branch in a tree cannot be predicted. So the walks go in step and without any, and overlap their loads.
template <typename T>
void Trees<T>::GoToLeaves(Walks& walks) const {
  const Test* const tests = tests_.data();
  std::array<uint32_t, kWalks> at{};
  for (int walk = 0; walk < kWalks; ++walk) at[walk] = walks[walk].at;
  for (uint32_t least = 0; least < num_tests_;) {
    least = UINT32_MAX;
#pragma GCC unroll 8
    for (int walk = 0; walk < kWalks; ++walk) {
      const Test& test = tests[at[walk]];
      at[walk] = test.next[walks[walk].row[test.feature] * test.sign <= test.bound];
      least = std::min(least, at[walk]);
    }
  }
  for (int walk = 0; walk < kWalks; ++walk) walks[walk].at = at[walk];
}

// The walks that go together are those of neighbouring rows through one tree, which stays in the cache, or of one row
// through several.
template <typename T>
void Trees<T>::Predict(const T* rows, int64_t count, int64_t features, T* results) const {
  constexpr int64_t kRowsPerBlock = 1024;
  const absl::Span<T> all(results, count * op_.targets);
  std::ranges::fill(all, op_.tally == Forest::Tally::kSum ? T{0} : T{NAN});
  for (int64_t first = 0; first < count; first += kRowsPerBlock) {
    const int64_t last = std::min(first + kRowsPerBlock, count);
    for (int64_t tree = 0, row = first; tree < num_trees();) {
      Walks walks;
      std::array<T*, kWalks> tallies{};
      int used = 0;
      for (; used < kWalks && tree < num_trees(); ++used) {
        walks[used] = {rows + row * features, static_cast<uint32_t>(roots_[tree])};
        tallies[used] = results + row * op_.targets;
        if (++row == last) row = first, ++tree;
      }
      std::fill(walks.begin() + used, walks.end(), walks[0]);
      GoToLeaves(walks);
      for (int walk = 0; walk < used; ++walk) Tally(tests_[walks[walk].at].next[1], tallies[walk]);
    }
  }
  if (op_.tally != Forest::Tally::kSum) std::ranges::replace_if(all, [](T value) { return std::isnan(value); }, T{0});
}

template class Trees<float>;
template class Trees<double>;

absl::Status Forest::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckRank(c, kRows, "input", 2));
  if (c.dtype(kRows) != DType::kFloat32 && c.dtype(kRows) != DType::kFloat64) return Invalid("it takes floats");
  for (int i = kTests; i < kNumOperands; ++i) {
    ABSL_RETURN_IF_ERROR(CheckRank(c, i, "table", i == kTests ? 2 : 1));
    if (c.dtype(i) != (i == kBounds || i == kWeights ? c.dtype(kRows) : DType::kInt32))
      return Invalid("operand ", i, " cannot be ", Name(c.dtype(i)));
  }
  ABSL_RETURN_IF_ERROR(CheckDims(c, kTests, "tests", {c.dims(kBounds)[0], 3}));
  ABSL_RETURN_IF_ERROR(CheckDims(c, kTargets, "targets", c.dims(kWeights)));
  return c.Yield(c.dtype(kRows), {c.dims(kRows)[0], targets});
}

absl::Status Forest::Evaluate(EvalContext& c) const {
  return c.tensor(kRows).dtype() == DType::kFloat32 ? PredictAll<float>(*this, c) : PredictAll<double>(*this, c);
}

void RegisterForestOps(OpRegistry& registry) { registry.Register<Forest>(); }

}  // namespace graphopt::ops
