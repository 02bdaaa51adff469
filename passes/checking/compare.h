// Compares results within a tolerance.
#pragma once

#include <string>

#include "graphopt/ir/tensor.h"

namespace graphopt {

// A float matches if |actual - expected| <= absolute + relative * |expected|; anything else must be equal.
struct Tolerance {
  // Widened for the types that are too narrow to meet it.
  double relative = 1e-3;
  double absolute = 1e-4;
  // The share of a tensor's floats that may miss, as they do behind an ArgMax that was close to a tie.
  double outliers = 0;
};

struct Comparison {
  // Empty if the two match.
  std::string mismatch;
  double largest_error = 0;
};

// NaN matches NaN.
Comparison Compare(const Datum& actual, const Datum& expected, const Tolerance& tolerance = {});

}  // namespace graphopt
