// Changes to inputs that lead a run into the parts of a model that it would else pass by.
#pragma once

#include <string>
#include <vector>

#include "passes/checking/inputs/samples.h"

namespace graphopt {

// A change to one input.
struct Steer {
  std::string input;
  double value = 0;

  // Several floats stay varied, and move to `value` and beyond it, away from 0. Any other elements become `value`.
  // Returns the tensor that it changed, or null if the model has no such input.
  const Tensor* ApplyTo(const Model& model, Inputs& inputs) const;
  bool operator==(const Steer&) const = default;
};

struct Clues {
  std::vector<Steer> steers;
  // Sizes that the model may compare a dim with.
  Sizes sizes;

  // From the condition of `node`, if it is an If or a Loop.
  void Gather(const Node& node);
};

// With made-up floats between 0 and 1: all of them, as roots and logarithms need, or only those of the smallest inputs,
// which are often scales.
Inputs WithPositiveFloats(const Model& model, Inputs inputs, bool changes_all);

// With the made-up integers that are called lengths covering the first dynamic axis after a batch, or most of it.
Inputs WithFullLengths(const Model& model, Inputs inputs);

}  // namespace graphopt
