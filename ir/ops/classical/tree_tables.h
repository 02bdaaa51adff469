// Collects the branches and leaves of trees as the tables of a Forest.
#pragma once

#include <vector>

#include "ir/ops/classical/forest.h"
#include "ir/ops/common/expr.h"

namespace graphopt::ops {

class TreeTables {
 public:
  // In the order of ONNX's numbers for them.
  enum class Mode : uint8_t { kAtMost, kBelow, kAtLeast, kAbove, kEqual, kUnequal, kMember };
  struct Branch {
    int64_t feature;
    Mode mode;
    // One, but for kMember.
    absl::Span<const double> values;
    bool holds_for_nan;
    // Numbers of branches, or LeafAt(leaf).
    int64_t if_true;
    int64_t if_false;
  };
  struct Vote {
    int64_t leaf;
    int64_t target;
    double weight;
  };

  static int64_t LeafAt(int64_t leaf) { return -1 - leaf; }

  // `dtype` is float32 or float64.
  TreeTables(DType dtype, int64_t num_branches, int64_t num_leaves);

  void Set(int64_t number, const Branch& branch);
  // The Forest on `x`, once all branches are set.
  Expr Apply(const Forest& op, Expr x, const Sizes& roots, std::vector<Vote> votes) const;

 private:
  double JustBelow(double bound) const;
  int64_t NewTest();
  void SetTest(int64_t test, int64_t feature, double bound, int64_t if_true, int64_t if_false);
  void SetMembership(int64_t test, const Branch& branch, int64_t if_member, int64_t if_other);

  DType dtype_;
  int64_t num_leaves_;
  Sizes tests_;
  std::vector<double> bounds_;
};

}  // namespace graphopt::ops
