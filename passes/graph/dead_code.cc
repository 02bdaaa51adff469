#include "ir/onnx/opsets/unknown_ops.h"
#include "passes/graph/builtin.h"

namespace graphopt {
namespace {

bool RemoveDeadCode(Graph& graph) {
  bool changed = false;
  for (Node* node = graph.last(); node;) {
    Node& current = *std::exchange(node, node->previous());
    if (!current.is_used()) {
      graph.Erase(current);
      changed = true;
    } else if (current.num_bodies() > 0 && !IsUnknown(current.op())) {
      // What the bodies no longer read decides what is dead here.
      for (int i = 0; i < current.num_bodies(); ++i) changed |= RemoveDeadCode(graph.mutable_body(current, i));
      changed |= graph.PruneCaptures(current);
    }
  }
  return changed;
}

}  // namespace

Pass DeadCodePass() {
  return {"dead-code", "Removes the nodes that no output depends on.",
          [](Graph& graph, PassManager&) { return !graph.is_body() && RemoveDeadCode(graph); }};
}

}  // namespace graphopt
