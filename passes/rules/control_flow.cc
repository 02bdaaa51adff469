// Rules about If, Loop and Scan.
#include "graphopt/ir/ops/control_flow.h"

#include <algorithm>

#include "graphopt/passes/rule.h"
#include "ir/ops/common/axes.h"
#include "ir/support/hash_map.h"

namespace graphopt {
namespace {

using ops::If, ops::Loop;

// Before the carried values, among the operands of a Loop and among the inputs of its body.
constexpr int kFirstCarried = 2;

Rewrite InlineBranch(const Node& node, int index, Builder& b) {
  const Graph& branch = node.body(index);
  if (branch.inputs().size() != node.captures().size()) return Refuse("the branch has inputs");
  const Values results = b.Inline(branch, node.captures());
  return b.status().ok() ? results : Refuse("the branch would fail: ", b.status().message());
}

Rule InlineConstantIf() {
  const Pattern condition = Const();
  return {"inline-constant-if", "An If with a constant condition is the branch that it takes.", Op<If>(condition),
          [=](const Match& m, Builder& b) -> Rewrite {
            if (m.constant(condition).num_elements() != 1) return Refuse("the condition is not one element");
            return InlineBranch(m.root(), m.constant(condition).IntAt(0) != 0 ? 0 : 1, b);
          }};
}

// Whether the two have equal nodes in the same order.
bool AreTwins(const Graph& a, const Graph& b) {
  if (a.num_nodes() != b.num_nodes() || a.inputs().size() != b.inputs().size()) return false;
  HashMap<const Value*, const Value*> twins = {{nullptr, nullptr}};
  const auto are_twins = [&](const Value* x, const Value* y) { return twins.at(x) == y; };
  for (const Value* input : a.inputs()) twins[input] = b.inputs()[input->index()];
  for (const Node *x = a.first(), *y = b.first(); x; x = x->next(), y = y->next()) {
    if (x->op() != y->op() || x->num_results() != y->num_results() || x->num_operands() != y->num_operands() ||
        !std::ranges::equal(x->operands_and_captures(), y->operands_and_captures(), are_twins)) {
      return false;
    }
    for (int i = 0; i < x->num_bodies(); ++i) {
      if (!AreTwins(x->body(i), y->body(i))) return false;
    }
    for (const Value* result : x->results()) twins[result] = y->result(result->index());
  }
  return std::ranges::equal(a.outputs(), b.outputs(), are_twins);
}

Rule InlineEqualBranches() {
  return {"inline-equal-branches", "An If whose branches are the same needs no condition.", Op<If>(),
          [](const Match& m, Builder& b) -> Rewrite {
            if (!AreTwins(m.root().body(0), m.root().body(1))) return Refuse("the branches differ");
            return InlineBranch(m.root(), 0, b);
          }};
}

// Drops all other outputs, and the nodes that only they need.
void KeepOutputs(Graph& body, const Sizes& kept) {
  body.SetOutputs(Permute(Values(body.outputs().begin(), body.outputs().end()), kept),
                  Permute(body.output_names(), kept));
  for (Node* node = body.last(); node;) {
    Node& current = *std::exchange(node, node->previous());
    if (!current.is_used()) body.Erase(current);
  }
}

// The same node without its bodies, and with no results yet.
NodeSpec SpecLike(const Node& node) {
  return {.op = node.op(),
          .operands = node.CopyOperands(),
          .captures = {node.captures().begin(), node.captures().end()},
          .origin = node.origin()};
}

// Adds the node, which gives the entries `kept` of `results`.
Rewrite AddNarrower(NodeSpec spec, const Sizes& kept, Values results, Builder& b) {
  if (kept.empty()) return results;
  spec.num_results = static_cast<int>(kept.size());
  for (Value* result : b.AddNode(std::move(spec))) results[kept[result->index()]] = result;
  return results;
}

Rule PruneIf() {
  return {"prune-if", "An If need not give what is unused, or what both branches only hand on.", Op<If>(),
          [](const Match& m, Builder& b) -> Rewrite {
            const Node& node = m.root();
            Values results(node.num_results());
            Sizes kept;
            for (int i = 0; i < node.num_results(); ++i) {
              Value* captured = node.body(0).outputs()[i]->captured();
              if (captured && captured == node.body(1).outputs()[i]->captured()) {
                results[i] = captured;
              } else if (node.result(i)->num_uses() > 0) {
                kept.push_back(i);
              }
            }
            if (std::ssize(kept) == node.num_results()) return Refuse("every result is needed");
            NodeSpec spec = SpecLike(node);
            for (int i = 0; i < node.num_bodies(); ++i)
              KeepOutputs(*spec.bodies.emplace_back(node.body(i).Clone()), kept);
            return AddNarrower(std::move(spec), kept, std::move(results), b);
          }};
}

bool IsInvariant(const Node& loop, int carried) {
  const Value* handed_on = loop.body(0).outputs()[1 + carried];
  return handed_on == loop.body(0).inputs()[kFirstCarried + carried] ||
         handed_on->captured() == loop.operand(kFirstCarried + carried);
}

// The results that the Loop must compute: those that are used, and the carried values that these or the condition
// depend on. None is invariant.
Sizes NeededResults(const Node& loop, int num_carried) {
  const Graph& body = loop.body(0);
  Sizes needed;
  std::vector<const Value*> pending = {body.outputs()[0]};
  const auto need = [&](int index) {
    if (Contains(needed, index) || (index < num_carried && IsInvariant(loop, index))) return;
    needed.push_back(index);
    pending.push_back(body.outputs()[1 + index]);
  };
  for (const Value* result : loop.results()) {
    if (result->num_uses() > 0) need(result->index());
  }
  HashSet<const Value*> seen = {nullptr};
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    if (!seen.insert(value).second) continue;
    if (value->producer()) {
      std::ranges::copy(value->producer()->operands_and_captures(), std::back_inserter(pending));
    } else if (value->index() >= kFirstCarried && value->index() < kFirstCarried + num_carried) {
      need(value->index() - kFirstCarried);
    }
  }
  std::ranges::sort(needed);
  return needed;
}

Rule PruneLoop() {
  return {"prune-loop", "A Loop need not carry what never changes, nor compute what is never used.", Op<Loop>(),
          [](const Match& m, Builder& b) -> Rewrite {
            const Node& loop = m.root();
            const int num_carried = std::max(loop.num_operands() - kFirstCarried, 0);
            if (loop.body(0).inputs().size() != kFirstCarried + num_carried + loop.captures().size()) {
              return Refuse("the body has other inputs than the Loop has operands");
            }
            Sizes kept = NeededResults(loop, num_carried);
            // Without a condition, the first carried value is all that keeps the list of operands long enough for ONNX.
            if (!loop.operand(1) && num_carried > 0 && !kept.empty() && kept.front() >= num_carried) {
              return Refuse("it would have too few operands");
            }
            if (kept.size() + 1 == loop.body(0).outputs().size()) return Refuse("every result is needed");

            NodeSpec spec = SpecLike(loop);
            Graph& body = *spec.bodies.emplace_back(loop.body(0).Clone());
            Sizes outputs = {0};
            for (const int64_t index : kept) outputs.push_back(1 + index);
            KeepOutputs(body, outputs);
            Values results(loop.body(0).outputs().size() - 1);
            for (int carried = num_carried - 1; carried >= 0; --carried) {
              if (Contains(kept, carried)) continue;
              Value* input = body.inputs()[kFirstCarried + carried];
              if (IsInvariant(loop, carried)) {
                results[carried] = spec.captures.emplace_back(loop.operand(kFirstCarried + carried));
                body.ReplaceAllUses(input, body.AddInput(input->name(), input->type()));
              }
              body.EraseInput(kFirstCarried + carried);
              spec.operands.erase(spec.operands.begin() + kFirstCarried + carried);
            }
            return AddNarrower(std::move(spec), kept, std::move(results), b);
          }};
}

}  // namespace

Rules ControlFlowRules() { return {InlineConstantIf(), InlineEqualBranches(), PruneIf(), PruneLoop()}; }

}  // namespace graphopt
