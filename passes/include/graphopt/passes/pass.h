// Passes, pipelines of them, and the manager that runs those.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "graphopt/ir/model.h"
#include "graphopt/passes/rule.h"

namespace graphopt {

class PassManager;

struct Pass {
  std::string name;
  // One sentence.
  std::string description;
  // Returns whether it changed the graph. It is called on the main graph, then on each body.
  std::function<absl::StatusOr<bool>(Graph&, PassManager&)> run;
  // For a pass made by RewritePass.
  Rules rules;
  // What comes after it depends on it, so it is never skipped, and its edits do not count as rewrites.
  bool is_required = false;
};

// Applies `rules` until none matches. At each node, they are tried in order.
Pass RewritePass(std::string name, std::string description, Rules rules);

inline Pass Required(Pass pass) {
  pass.is_required = true;
  return pass;
}

struct Phase {
  std::vector<Pass> passes;
  // Whether the passes go round until none of them changes the graph.
  bool repeats = false;
};

using Pipeline = std::vector<Phase>;

// A rewrite that is about to happen: the new nodes are in the graph, and the old ones still are.
struct RewriteEvent {
  int64_t number;  // From 1.
  std::string_view rule;
  const Graph& graph;
  // Pairs of an old value and its replacement.
  absl::Span<const std::pair<Value*, Value*>> replacements;
  // Users before their operands.
  absl::Span<Node* const> removed;
  // Operands before their users.
  absl::Span<Node* const> added;
};

// Verification, dumps, timing and statistics are all observers. A failure stops the pipeline.
class PassObserver {
 public:
  virtual ~PassObserver() = default;

  virtual void BeforePass(const Pass& /*pass*/, const Model& /*model*/) {}
  virtual absl::Status AfterPass(const Pass& /*pass*/, const Model& /*model*/, bool /*changed*/) {
    return absl::OkStatus();
  }
  virtual void OnRewrite(const RewriteEvent& /*event*/) {}
  // Whether to call OnMiss for this rule. Explaining takes time.
  virtual bool WantsMisses(std::string_view /*rule*/) const { return false; }
  // The node has the op that the rule starts from, but the rule does not apply.
  virtual void OnMiss(std::string_view /*rule*/, const Node& /*node*/, std::string_view /*reason*/) {}
};

struct PassOptions {
  // Names of passes and rules.
  std::set<std::string, std::less<>> skip;
  // Later rewrites are left out.
  int64_t max_rewrites = std::numeric_limits<int64_t>::max();
  // The bytes that rewrites may add to the constants, all together. By default a small share of their size.
  std::optional<int64_t> max_growth;
  // Rewrites add only the nodes that it accepts.
  Target target = Target::OnnxRuntime();
  // Whether to verify the graph after each pass that changed it.
  bool verify = true;
  std::vector<PassObserver*> observers;
};

// Runs pipelines on one model. A pass that breaks the graph fails with kInternal, in a message that names it.
class PassManager {
 public:
  // `model` and the observers must outlive this.
  explicit PassManager(Model& model, PassOptions options = {});

  absl::Status Run(const Pipeline& pipeline);
  // Returns whether the graph changed.
  absl::StatusOr<bool> Run(const Pass& pass);

  const Model& model() const { return *model_; }
  const PassOptions& options() const { return options_; }
  int64_t num_rewrites() const { return num_rewrites_; }
  // Whether a rewrite of this name may be made now.
  bool Allows(std::string_view rule) const;

 private:
  friend class Edit;

  absl::Status Run(const Phase& phase);
  absl::StatusOr<bool> RunOn(Graph& graph, const Pass& pass);

  Model* model_;
  PassOptions options_;
  bool in_required_pass_ = false;
  int64_t num_rewrites_ = 0;
  int64_t growth_left_;
};

}  // namespace graphopt
