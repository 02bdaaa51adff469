// One numbered, all-or-nothing change to a graph. The driver makes one for each rule that matches, and a whole-graph
// pass makes its own.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "graphopt/passes/pass.h"

namespace graphopt {

class Edit {
 public:
  // Pairs of an old value and its replacement.
  using Replacements = std::vector<std::pair<Value*, Value*>>;

  // New nodes go before `before`, which must not come after a user of a value that is replaced.
  Edit(PassManager& manager, Graph& graph, Node* before, std::string_view rule);
  // Without a successful Commit, the graph is left as it was.
  ~Edit() { builder_.Discard(); }
  Edit(const Edit&) = delete;
  Edit& operator=(const Edit&) = delete;

  Builder& builder() { return builder_; }

  // Folds the new nodes that have only constant operands, redirects every use of each old value, and erases the nodes
  // that this leaves unused. The new nodes must not read the old values. Returns false, with a refusal(), if
  //  - the rule is skipped, or the limit on rewrites is reached;
  //  - a replacement is not proven to have the shape of the old value;
  //  - folding makes finite numbers infinite;
  //  - the constants would grow past their limit, or a file would hold a shared weight twice;
  //  - the target does not accept a new node.
  // A new node that failed type inference, or a replacement of another type, is a bug in the rule: kInternal.
  absl::StatusOr<bool> Commit(Replacements replacements);

  const std::string& refusal() const { return refusal_; }
  // After a Commit: the new nodes in order, and the ids of the erased ones.
  const std::vector<Node*>& added() const { return added_; }
  const std::vector<uint64_t>& erased() const { return erased_; }

 private:
  friend class RewriteDriver;

  absl::Status CheckTypes(const Replacements& replacements);
  void Fold(Replacements& replacements);
  void DropUnused(const Replacements& replacements);
  void CheckCosts(const std::vector<Node*>& dying);
  void Apply(const Replacements& replacements, const std::vector<Node*>& dying);

  PassManager* manager_;
  Graph* graph_;
  std::string_view rule_;
  Builder builder_;
  std::string refusal_;
  bool is_refused_by_target_ = false;
  std::vector<Node*> added_;
  std::vector<uint64_t> erased_;
  // The values that gained or lost a use.
  Values touched_;
};

}  // namespace graphopt
