// Guesses, from what conditions are compared with, the inputs that lead into a branch.
#pragma once

#include <string>
#include <vector>

#include "graphopt/ir/model.h"

namespace graphopt {

// A change to one input.
struct Steer {
  std::string input;
  double value = 0;

  // Several floats stay varied, and move to `value` and beyond it, away from 0. Any other elements become `value`.
  Tensor ApplyTo(const Tensor& tensor) const;
  bool operator==(const Steer&) const = default;
};

struct Clues {
  std::vector<Steer> steers;
  // Those that a dim may be compared with.
  Sizes sizes;

  // From the conditions of each If and Loop in `graph`.
  void Gather(const Graph& graph);
};

}  // namespace graphopt
