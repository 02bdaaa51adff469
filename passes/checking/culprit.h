// Finds the step at which a model's outputs go wrong: a rewrite, or a node on some backend.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graphopt/passes/pass.h"
#include "passes/checking/baseline.h"

namespace graphopt {

// A few nodes, with the values that they had in the whole model and the outputs that they should give.
struct Reproducer {
  Model model;
  std::vector<Datum> inputs;
  std::vector<Datum> outputs;
  // Whether these nodes go wrong on their own too.
  bool reproduces = false;
};

struct Culprit {
  // The pass, and the rule and the number of its rewrite unless the pass changed the graph without an Edit.
  std::string pass;
  std::string rule;
  int64_t number = 0;
  // The node at fault, or the root of the rewrite.
  std::string node;
  std::string mismatch;
  // The nodes that the rewrite removed and added.
  std::optional<Model> before;
  std::optional<Model> after;
  std::optional<Reproducer> reproducer;
};

// Nothing if `pipeline` keeps the outputs of `model`, which are those of `baseline`.
absl::StatusOr<std::optional<Culprit>> BisectRewrites(const Model& model, const Baseline& baseline,
                                                      const Pipeline& pipeline, const PassOptions& options);

using Engine = std::function<absl::StatusOr<std::vector<Datum>>(const Model&, absl::Span<const Datum> inputs)>;

// Nothing if `engine` gives the outputs of the reference interpreter. Each attempt runs the model up to some node, and
// not that node alone, so that a fault in a fusion or a layout shows too.
absl::StatusOr<std::optional<Culprit>> BisectNodes(const Model& model, absl::Span<const Datum> inputs,
                                                   const Engine& engine);

}  // namespace graphopt
