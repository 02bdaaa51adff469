// The axes along which a node can work on several samples at once. Tensors of samples are joined along one axis, and
// the node's results for the joined operands are then its results for each sample, joined.
#pragma once

#include <optional>
#include <vector>

#include "graphopt/ir/graph.h"

namespace graphopt::batch {

struct Lane {
  // For an operand that all samples share as it is.
  static constexpr int64_t kShared = -1;
  // An entry of a shape that holds the size of the joined axis.
  struct SizeEntry {
    int operand;
    int64_t position;
    // Whether 1 stands for any size there.
    bool broadcasts;
  };

  int64_t AxisOf(size_t operand) const { return operand < operands.size() ? operands[operand] : kShared; }

  // The joined axis of each. Operands past the list are shared.
  Sizes operands;
  // If this is shorter than the node's results, its last entry goes on.
  Sizes results;
  std::optional<SizeEntry> size_entry;
};

// `varies` says for each operand whether it differs from sample to sample. All are of known rank.
std::vector<Lane> LanesOf(const Node& node, const std::vector<bool>& varies);

// Whether the operands broadcast against each other.
bool IsBroadcasting(const Node& node);

// The attribute `axis` of an op that works along that one axis of its first operand.
std::optional<int64_t> WorkingAxis(const Node& node);

// The axes that a Slice lists.
std::optional<Sizes> SlicedAxes(const Node& slice);

}  // namespace graphopt::batch
