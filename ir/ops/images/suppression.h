// Choosing among boxes that overlap.
#pragma once

#include <algorithm>
#include <array>

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// In float, like the threshold that overlaps are compared with.
struct Box {
  std::array<float, 2> low;
  std::array<float, 2> high;

  static Box Read(const float* numbers, bool is_centered) {
    Box box{};
    for (int axis = 0; axis < 2; ++axis) {
      const float first = numbers[axis];
      const float second = numbers[axis + 2];
      box.low[axis] = is_centered ? first - second / 2 : std::min(first, second);
      box.high[axis] = is_centered ? first + second / 2 : std::max(first, second);
    }
    return box;
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  float IntersectionOverUnion(const Box& other) const {
    float common = 1;
    for (int axis = 0; axis < 2; ++axis) {
      common *= std::max(std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]), 0.0F);
    }
    return common > 0 ? common / (area() + other.area() - common) : 0;
  }
};

// Operands: boxes [batch, box, 4], scores [batch, class, box], [most boxes per class], [overlap threshold], [score
// threshold]. Result: rows of batch entry, class and box, with the best of each class first.
struct NonMaxSuppression {
  static constexpr OpInfo kInfo{"NonMaxSuppression", 2};
  bool center_point_box = false;

  void Fields(FieldVisitor& f) { f("center_point_box", center_point_box); }
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  void Cost(CostContext& c) const;
  Sizes Select(const EvalContext& c, const float* boxes, absl::Span<const float> scores) const;
};

}  // namespace graphopt::ops
