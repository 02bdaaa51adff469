// Rules about If, Loop and Scan.
#include "graphopt/ir/ops/control_flow.h"

#include "graphopt/passes/rule.h"

namespace graphopt {
namespace {

Rule InlineConstantIf() {
  const Pattern condition = Const();
  return {"inline-constant-if", "An If with a constant condition is the branch that it takes.", Op<ops::If>(condition),
          [=](const Match& m, Builder& b) -> Rewrite {
            if (m.constant(condition).num_elements() != 1) return Refuse("the condition is not one element");
            const Graph& branch = m.root().body(m.constant(condition).IntAt(0) != 0 ? 0 : 1);
            if (branch.inputs().size() != m.root().captures().size()) return Refuse("the branch has inputs");
            const Values results = b.Inline(branch, m.root().captures());
            return b.status().ok() ? results : Refuse("the branch would fail: ", b.status().message());
          }};
}

}  // namespace

Rules ControlFlowRules() { return {InlineConstantIf()}; }

}  // namespace graphopt
