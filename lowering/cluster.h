// Connected elementwise nodes as one node, which a backend computes in one pass over memory.
#pragma once

#include <functional>

#include "graphopt/passes/pass.h"

namespace graphopt {

// The body takes the operands and gives the results. All its nodes but the constants, which are single numbers, are
// elementwise and have one shape.
struct Cluster {
  static constexpr OpInfo kInfo{"Cluster", 0, kAnyOperands, "graphopt", {"body"}};

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// Gathers the elementwise nodes that `can_join` into clusters of two or more.
Pass ClusterPass(std::function<bool(const Node&)> can_join);

}  // namespace graphopt
