// The masks between the two products of a spelled-out attention, as operands of ops::Attention.
#pragma once

#include "graphopt/ir/builder.h"

namespace graphopt {

// Scores become Where(visible, scores + addend, fill). Any run of sums and selections has that form. What is absent is
// null.
struct AttentionMasks {
  // Takes in `step`, an Add or a Where that reads `scores`.
  void Extend(const Node& step, const Value* scores, Builder& b);

  Value* addend = nullptr;
  Value* visible = nullptr;
  Value* fill = nullptr;
};

// ONNX Runtime's Attention gives zeros for a row of the lowest float, where Softmax gives an average. This is `addend`
// with the next float in its place, which hides as well and means the same to both.
Value* WithoutLowest(Value* addend, Builder& b);

}  // namespace graphopt
