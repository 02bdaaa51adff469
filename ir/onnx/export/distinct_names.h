// Gives each size a name of its own in the types that a file declares for its inner values. ONNX Runtime lets tensors
// whose dims have the same names share a buffer, and would otherwise hand the labels of the inputs on.
#pragma once

#include <utility>
#include <vector>

#include "graphopt/ir/graph.h"

namespace graphopt {

class DistinctNames {
 public:
  // The first symbol of each label keeps it, and the others get a number.
  explicit DistinctNames(const Graph& graph);

  Type Renamed(Type type) const;

 private:
  std::vector<std::pair<Dim, Dim>> renamings_;
};

}  // namespace graphopt
