// How far two computations of one value may be apart.
#pragma once

#include "graphopt/ir/graph.h"
#include "passes/checking/compare.h"

namespace graphopt {

// Whether the node's results jump as its float operands move.
bool Decides(const Node& node);

// Rounding errors grow with the largest numbers of a tensor, so the tolerance is `precision` times those.
Comparison CompareAtScale(const Datum& actual, const Datum& expected, double precision);

// What reordering the arithmetic of `graph` may cost, going by the narrowest float type that it computes in.
double PrecisionOf(const Graph& graph);

// How many elements of `datum` are NaN, and how many it has.
struct NanCount {
  int64_t nans = 0;
  int64_t elements = 0;
};
NanCount CountNans(const Datum& datum);

}  // namespace graphopt
