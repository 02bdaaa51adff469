// What a Slice, a Pad or a reduction does, worked out from its operands and attributes.
#pragma once

#include <optional>
#include <vector>

#include "graphopt/ir/graph.h"

namespace graphopt::ops {

// Along one axis, element i of a Slice's result is element start + i * step of its data.
struct AxisSlice {
  // Means nothing where the length is 0.
  Dim start;
  Dim length;
  int64_t step = 1;
};

// One entry for each axis of the data. Nothing unless its rank, the axes and the steps are known.
std::optional<std::vector<AxisSlice>> ResolveSlice(const Node& slice);

// One entry for each axis of the data.
struct PadAmounts {
  Sizes begin;
  Sizes end;
};

// Nothing unless the data's rank, the pads and the axes are known.
std::optional<PadAmounts> ResolvePad(const Node& pad);

struct Reduction {
  // Ascending, none negative, and empty only if no axis is reduced.
  Sizes axes;
  bool keepdims = true;
};

// Nothing unless `node` is one of the Reduce ops, and its data's rank and its axes are known.
std::optional<Reduction> ResolveReduction(const Node& node);

}  // namespace graphopt::ops
