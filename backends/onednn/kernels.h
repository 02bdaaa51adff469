// What each file of kernels in this backend provides, and what it is given.
#pragma once

#include <optional>
#include <vector>

#include "graphopt/lowering/backend.h"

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

template <OpStruct... T>
std::vector<const OpDef*> Ops() {
  return {&kOpDef<T>...};
}

using Lowerings = std::vector<Lowering>;

// For Lowering::supports.
inline absl::Status Always(const Node& /*node*/) { return absl::OkStatus(); }
// Fails unless operand 0 and result 0 are float32.
absl::Status NeedsFloat(const Node& node);
// Fails if a result other than the first is used.
absl::Status NeedsOneResult(const Node& node);

}  // namespace graphopt::onednn
