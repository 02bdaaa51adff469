// The graph that is being generated, and the motifs that extend it.
#pragma once

#include <optional>
#include <vector>

#include "graphopt/ir/builder.h"
#include "tests/fuzz/dice.h"
#include "tests/fuzz/generator.h"

namespace graphopt::fuzz {

struct Site {
  // Applies random motifs to `x` until one can be kept, and returns its result; `x` itself if none can.
  Value* Extend(Value* x);

  // A constant of x's element type: often one made before, or one whose elements are all 0, 1 or the like.
  Value* Weight(const Value* x, const Sizes& sizes);
  // Sizes that broadcast with `x`, and now and then enlarge it.
  Sizes BroadcastSizes(const Value* x);
  // An earlier value for which `fits` holds, else null.
  Value* Earlier(absl::FunctionRef<bool(const Type&)> fits);
  // Of `x`, which has one.
  int64_t Axis(const Value* x) const { return dice.Between(0, x->type().rank() - 1); }
  // Some of `rank` axes in any order, of which some count from the end.
  Sizes Axes(int64_t rank) const;

  Dice& dice;
  const GeneratorOptions& options;
  int opset;
  // Of bodies within bodies.
  int depth;
  Graph& graph;
  Builder b{graph};
  // The ranked tensors so far, and the weights among them.
  Values values;
  Values weights;
};

// Builds a few nodes on the ranked tensor `x` and returns their result, or null if `x` does not suit. What does not
// pass type inference, or cannot be exported, is dropped.
using Motif = Value* (*)(Site & s, Value* x);

// A motif that is listed twice is twice as likely.
std::vector<Motif> ArithmeticMotifs();
std::vector<Motif> ShapeMotifs();
std::vector<Motif> StructureMotifs();

}  // namespace graphopt::fuzz
