// The sizes of made-up inputs, which follow from the labels of their dims.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "passes/checking/inputs/sample_inputs.h"

namespace graphopt {

// By input name.
using InputSizes = std::map<std::string, Sizes>;

// The dim's name. Those without one are known by their axis, as "?0".
std::string LabelOf(const Dim& dim, int axis);

// By label, in place of the usual size.
struct LabelChoices {
  std::map<std::string, int64_t> sizes;
  // The two labels whose sizes it is the sum of.
  std::map<std::string, std::pair<std::string, std::string>> sums;
};

// For the inputs that `options` give sizes for, and the ranked ones without a default. Dims of one name get one size,
// and a name such as "past + 2*new", made of numbers and the names of other dims, gets the size that it spells.
InputSizes ChooseSizes(const Model& model, const SampleOptions& options, const LabelChoices& choices = {});

}  // namespace graphopt
