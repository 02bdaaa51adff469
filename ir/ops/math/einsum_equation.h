// The equation of an Einsum, with a label for every axis.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graphopt/ir/dim.h"
#include "graphopt/ir/status.h"

namespace graphopt::ops {

// One for each axis: a letter's code, or ..., -2, -1 for the axes of an ellipsis.
using Labels = Sizes;

struct Equation {
  std::vector<Labels> operands;
  Labels result;
  std::map<int64_t, Dim> dims;
};

absl::StatusOr<Equation> ParseEquation(std::string text, const std::vector<Dims>& shapes);

}  // namespace graphopt::ops
