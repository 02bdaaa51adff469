// The functions that a recurrent layer applies to its gates.
#pragma once

#include <string_view>
#include <vector>

#include "graphopt/ir/graph.h"

namespace graphopt::ops {

struct GateActivation {
  // As ONNX spells it.
  std::string_view name;
  double (*formula)(double x, double alpha, double beta);
  int num_parameters = 0;
  double alpha = 1;
  double beta = 0;

  double operator()(double x) const { return formula(x, alpha, beta); }
};

// Those of an RNN, a GRU or an LSTM: first those of the first direction.
absl::StatusOr<std::vector<GateActivation>> GateActivationsOf(const Node& node);

}  // namespace graphopt::ops
