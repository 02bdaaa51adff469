// Slice, Split and Gather can each cut a range out of one axis. This sees the range, whichever of them made it.
#pragma once

#include <optional>

#include "graphopt/ir/graph.h"

namespace graphopt {

// The elements from `start` on, `length` of them, along one axis of `source`.
struct AxisRange {
  Value* source;
  int64_t axis;
  Dim start;
  Dim length;
  // Whether the axis is gone, as after a Gather with a scalar index.
  bool drops_axis = false;
};

std::optional<AxisRange> RangeOf(const Value& value);

}  // namespace graphopt
