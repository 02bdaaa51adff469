// A few nodes of a graph as a model of their own.
#pragma once

#include <unordered_set>
#include <vector>

#include "graphopt/ir/model.h"

namespace graphopt {

using NodeSet = std::unordered_set<const Node*>;

struct Excerpt {
  Model model;
  // For each input of the model, the value that it stands for.
  Values sources;
};

// Copies what `outputs`, which are values of one graph, depend on, as far as it is in `nodes` or is constant. The other
// values that those nodes read become inputs.
absl::StatusOr<Excerpt> MakeExcerpt(const Values& outputs, const NodeSet& nodes, int opset);

}  // namespace graphopt
