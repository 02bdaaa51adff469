// What a plan assumes about the shapes of its inputs, which each call is checked against.
#pragma once

#include <vector>

#include "graphopt/ir/graph.h"
#include "ir/types/dim_formula.h"

namespace graphopt {

struct InputShape {
  // Undefined for what is no tensor.
  DType dtype = DType::kUndefined;
  Sizes sizes;
};
using CallShapes = std::vector<InputShape>;

CallShapes ShapesOf(absl::Span<const Datum> inputs);

class InputGuard {
 public:
  // Each of these gives the first inputs of `graph` new types, and returns the guard that admits calls of those types.
  // The nodes are inferred again, and `retyped` says whether that has told anything new.

  // The shapes of one call.
  static absl::StatusOr<InputGuard> Specialize(Graph& graph, const CallShapes& call, bool& retyped);
  // Symbols for the dims that are not static. They keep what has held in all `calls` of the last one's ranks: that
  // dims of one name are equal, that dims which meet are equal, and that a size is not 0. So each call that a guard
  // turns away leads to one that assumes less.
  static absl::StatusOr<InputGuard> Generalize(Graph& graph, absl::Span<const CallShapes> calls, bool& retyped);

  bool Admits(absl::Span<const Datum> inputs) const;

 private:
  friend class Generalizer;
  static constexpr int64_t kAnySize = -1;

  struct Axis {
    size_t input;
    size_t axis;
  };
  struct Argument {
    Axis from;
    int64_t least;
  };

  CallShapes shapes_;
  std::vector<Argument> arguments_;
  // For each size that is kAnySize.
  std::vector<std::pair<Axis, DimFormula>> formulas_;
};

}  // namespace graphopt
