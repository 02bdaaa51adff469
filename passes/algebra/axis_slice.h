// Slice, Split and Gather can each cut a piece out of one axis. This sees the piece, whichever of them made it.
#pragma once

#include <optional>

#include "graphopt/ir/graph.h"

namespace graphopt {

// The elements from `start` on, `length` of them, along one axis of `source`.
struct Piece {
  Value* source;
  int64_t axis;
  Dim start;
  Dim length;
  // Whether the axis is gone, as after a Gather with a scalar index.
  bool drops_axis = false;
};

std::optional<Piece> PieceOf(const Value& value);

}  // namespace graphopt
