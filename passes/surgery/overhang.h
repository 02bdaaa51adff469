// An AveragePool with count_include_pad whose one window is longer than the padded image. ONNX Runtime divides by the
// whole window before opset 19, and from there on by the part that lies on the padded image.
#pragma once

#include "graphopt/ir/builder.h"

namespace graphopt {

// Whether that may happen to `node`, and `opset` is on the other side of 19.
bool AveragesDifferently(const Node& node, int opset);

// For such a node, the pool of the other side, scaled to give the same.
Value* BuildSameAverage(const Node& node, Builder& b);

}  // namespace graphopt
