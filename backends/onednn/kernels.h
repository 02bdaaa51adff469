// What each file of kernels in this backend provides, and what it is given.
#pragma once

#include <vector>

#include "backends/support.h"
#include "lowering/layout/op_layouts.h"

namespace graphopt::onednn {

struct Target {
  int threads;
  WeightCache& weights;
};

// How some ops are run. Before these are called, the node is known to have no empty operand or result.
struct Lowering {
  std::vector<const OpDef*> ops;
  absl::Status (*supports)(const Node&);
  // Null for row-major throughout.
  NodeLayouts (*layouts)(const Node&);
  // Null for an op that a selection pass always replaces.
  absl::StatusOr<Kernel> (*compile)(const Node&, const Target&);
  // Whether it copes with empty tensors after all.
  bool takes_empty = false;
};

using Lowerings = std::vector<Lowering>;

// What Backend::Supports answers.
absl::Status HasKernel(const Node& node);

}  // namespace graphopt::onednn
