// The layouts in which any backend does well to run elementwise ops and ops on rows, and how their tensors then lie.
#pragma once

#include <vector>

#include "graphopt/lowering/layouts.h"

namespace graphopt {

// For an elementwise node or a Cluster: the results lie like the largest operand, and all operands have their axes in
// that order.
NodeLayouts ElementwiseLayouts(const Node& node);

struct MergedAxis {
  int64_t size = 1;
  // For each operand, in elements; 0 where it is broadcast or not read.
  Sizes strides;
};

// For a node with those layouts: the axes of its result from innermost to outermost, without those of size 1, and
// merged where all operands allow. A result of one element has one axis, along which all strides are 1.
std::vector<MergedAxis> MergedAxes(const Node& node, const std::vector<bool>& is_read);

// For Softmax, LogSoftmax, LayerNormalization and RMSNormalization: the axes that they span go innermost in operand 0
// and all results, and so make rows.
NodeLayouts RowLayouts(const Node& node);
int64_t RowLength(const Node& node);
// Whether each further operand has one element for each of a row's.
bool OperandsFitRow(const Node& node);

}  // namespace graphopt
