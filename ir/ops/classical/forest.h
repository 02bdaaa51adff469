// Decision trees, in the one form that all of ONNX's tree ensembles are brought into.
#pragma once

#include <vector>

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// Each row of x goes down each tree to a leaf, which votes for some targets with a weight each.
//
// A test holds if its feature is at most its bound, so never for NaN. In place of a feature f, ~f stands for its
// negation. In place of a test, ~l stands for leaf l. The result is [rows, targets], with 0 for a target without votes.
struct Forest {
  enum Operand : uint8_t {
    // float32 or float64 [rows, features]. Bounds, weights and the result are of its type, and the rest is int32.
    kRows,
    // [tests, 3]: the feature, and where to go on if the test fails and if it holds.
    kTests,
    kBounds,
    kRoots,
    // For each leaf, where its votes end among the next two.
    kLeafEnds,
    kTargets,
    kWeights,
    kNumOperands,
  };
  enum class Tally : uint8_t { kSum, kMin, kMax };

  static constexpr OpInfo kInfo{"Forest", kNumOperands, 0, "graphopt"};
  int64_t targets = 1;
  Tally tally = Tally::kSum;

  void Fields(FieldVisitor& f) { f("targets", targets), f.Enum("tally", tally, {"sum", "min", "max"}); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// A Forest's tables, checked and laid out for walking.
template <typename T>
class Trees {
 public:
  // `tables` are the operands from kTests on. Fails if one refers to what is not there, or if a tree has a cycle.
  static absl::StatusOr<Trees> Read(const Forest& op, absl::Span<const Tensor> tables);

  int64_t num_trees() const { return std::ssize(roots_); }
  absl::Status CheckFeatures(int64_t features) const;
  // Votes are tallied in the order of the trees, so the result of a row does not depend on the other rows.
  void Predict(const T* rows, int64_t count, int64_t features, T* results) const;

 private:
  // A leaf is a test that never holds and leads to itself, so that walks of different lengths can go in step.
  struct Test {
    T bound;
    T sign;
    uint32_t feature;
    // For a leaf, the second is its number.
    std::array<int32_t, 2> next;
  };
  struct Vote {
    int32_t target;
    T weight;
  };

  struct Walk {
    const T* row = nullptr;
    uint32_t at = 0;
  };
  static constexpr int kWalks = 8;
  using Walks = std::array<Walk, kWalks>;

  bool HasCycle() const;
  void GoToLeaves(Walks& walks) const;
  void Tally(int32_t leaf, T* result) const;

  Forest op_;
  // The leaves follow the others.
  std::vector<Test> tests_;
  uint32_t num_tests_ = 0;
  std::vector<int32_t> roots_;
  // With a 0 before the first.
  std::vector<int32_t> leaf_ends_;
  std::vector<Vote> votes_;
  int64_t features_ = 0;
};

}  // namespace graphopt::ops
