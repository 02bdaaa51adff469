#include "lowering/passes.h"

#include <algorithm>

#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/passes/edit.h"
#include "graphopt/passes/pipelines.h"
#include "ir/ops/contrib/contrib.h"
#include "ir/support/hash_map.h"
#include "ir/types/symbols.h"
#include "lowering/fusion/fused_ops.h"
#include "lowering/layout/caches.h"
#include "lowering/layout/reordering.h"
#include "passes/manager/selection.h"

namespace graphopt {
namespace {

// Whether each of `nodes` will be folded, is supported, or can be taken further apart.
bool AllFindAHome(const std::vector<Node*>& nodes, const Backend& backend, PlanKind kind) {
  HashSet<const Value*> folded;
  const auto is_folded = [&](const Value* value) {
    return !value || value->constant() || value->type().contents || folded.contains(value);
  };
  return std::ranges::all_of(nodes, [&](const Node* node) {
    // Control flow is never folded, and a trip for each element is no gain.
    if (node->num_bodies() > 0) return false;
    if (std::ranges::all_of(node->operands(), is_folded)) {
      for (const Value* result : node->results()) folded.insert(result);
      return true;
    }
    return std::ranges::all_of(node->results(), is_folded) || node->op().def().decompose || node->Is<ops::Identity>() ||
           node->op().Has(kReshapes) || (IsPlannable(*node, kind) && backend.Supports(*node).ok());
  });
}

absl::StatusOr<bool> TakeApart(Node& node, Graph& graph, PassManager& manager, std::string_view rule,
                               absl::FunctionRef<bool(const std::vector<Node*>&)> gains) {
  Edit edit(manager, graph, &node, rule);
  const absl::StatusOr<Values> results = Decompose(node, edit.builder());
  if (!results.ok() || !gains(edit.builder().added())) return false;
  Edit::Replacements replacements;
  for (Value* result : node.results()) {
    if (result->num_uses() > 0) replacements.emplace_back(result, (*results)[result->index()]);
  }
  return edit.Commit(std::move(replacements));
}

constexpr std::string_view kExpandContrib = "expand-contrib-ops";

absl::StatusOr<bool> ExpandContribOps(Graph& graph, PassManager& manager) {
  bool changed = false;
  for (Node& node : graph.nodes()) {
    if (!node.is_used() || !ops::FindContribOp(node)) continue;
    const auto always = [](const std::vector<Node*>& /*parts*/) { return true; };
    ABSL_ASSIGN_OR_RETURN(const bool replaced, TakeApart(node, graph, manager, kExpandContrib, always));
    changed |= replaced;
  }
  if (changed) ABSL_RETURN_IF_ERROR(graph.ReinferAll().status());
  return changed;
}

absl::StatusOr<bool> DecomposeUnsupported(Graph& graph, PassManager& manager, const Backend& backend, PlanKind kind) {
  bool changed = false;
  // A body is decomposed when it is planned.
  for (Node& node : graph.nodes()) {
    if (graph.is_body() || node.Is<ops::Constant>() || !node.is_used() || !CanEvaluate(node)) continue;
    const auto is_known = [&](const Value* value) {
      return !value || (kind == PlanKind::kStatic ? value->type().is_static() : value->type().is_ranked());
    };
    if (!std::ranges::all_of(node.operands(), is_known) || node.num_bodies() > 0) continue;
    const bool has_kernel = node.op().def().evaluate != nullptr;
    if (IsPlannable(node, kind) ? backend.Supports(node).ok() : has_kernel) continue;
    const auto gains = [&](const std::vector<Node*>& parts) {
      return !has_kernel || AllFindAHome(parts, backend, kind);
    };
    ABSL_ASSIGN_OR_RETURN(const bool replaced, TakeApart(node, graph, manager, "decompose", gains));
    changed |= replaced;
  }
  // The parts may have known types where the whole had none, and so show a fault of the model.
  if (changed) ABSL_RETURN_IF_ERROR(graph.ReinferAll().status());
  return changed;
}

class LayoutAssigner {
 public:
  LayoutAssigner(Graph& graph, const Backend& backend) : graph_(&graph), backend_(&backend) {}

  bool Run() {
    for (Node& node : graph_->nodes()) {
      if (node.Is<ops::Constant>()) continue;
      NodeLayouts layouts = backend_->Supports(node).ok() ? backend_->Layouts(node) : NodeLayouts{};
      if (node.Is<Append>()) layouts.operands = {{}, node.operand(1)->layout()};
      const absl::Span<Value* const> operands = node.operands_and_captures();
      layouts.operands.resize(operands.size());
      layouts.results.resize(node.num_results());
      for (int i = 0; i < std::ssize(operands); ++i) {
        if (operands[i]) graph_->SetOperand(node, i, InLayout(operands[i], layouts.operands[i], &node));
      }
      for (Value* result : node.results()) {
        graph_->SetLayout(result, LayoutOf(layouts.results[result->index()]));
        changed_ |= !result->layout().empty();
      }
    }
    Values outputs;
    for (Value* output : graph_->outputs()) outputs.push_back(InLayout(output, {}, nullptr));
    graph_->SetOutputs(std::move(outputs), graph_->output_names());
    return changed_;
  }

 private:
  // Reorders are made on demand, and shared.
  Value* InLayout(Value* value, const Layout& wanted, Node* before) {
    const Layout layout = LayoutOf(wanted);
    if (value->layout() == layout) return value;
    Value*& reordered = reorders_[{value, layout}];
    if (!reordered) {
      reordered = Builder(*graph_, before).Add(Reorder{}, value);
      graph_->SetLayout(reordered, layout);
      graph_->SetName(reordered, value->name());
      graph_->mutable_origin(*reordered->producer()).rule = "assign-layouts";
      changed_ = true;
    }
    return reordered;
  }

  Graph* graph_;
  const Backend* backend_;
  HashMap<std::pair<const Value*, Layout>, Value*> reorders_;
  bool changed_ = false;
};

}  // namespace

bool IsPlannable(const Value* value, PlanKind kind) {
  if (!value) return true;
  const Type& type = value->type();
  return (kind == PlanKind::kStatic ? type.is_static() : type.is_ranked()) && type.dtype != DType::kString;
}

bool IsPlannable(const Node& node, PlanKind kind) {
  const auto is_plannable = [&](const Value* value) { return IsPlannable(value, kind); };
  return (kind == PlanKind::kSymbolic || (node.num_bodies() == 0 && !node.Is<Amend>()) || node.Is<Cluster>()) &&
         std::ranges::all_of(node.operands_and_captures(), is_plannable) &&
         std::ranges::all_of(node.results(), is_plannable);
}

bool OpensSizes(const Node& node) {
  const auto symbols_of = [](absl::Span<Value* const> values) {
    Dims symbols;
    for (const Value* value : values) {
      if (!value || value->type().is_static()) continue;
      for (const Dim& dim : value->type().dims()) std::ranges::move(SymbolsOf(dim), std::back_inserter(symbols));
    }
    return symbols;
  };
  const Dims given = symbols_of(node.operands());
  return std::ranges::any_of(symbols_of(node.results()),
                             [&](const Dim& symbol) { return std::ranges::count(given, symbol) == 0; });
}

Pass SpecializePass() {
  const std::vector<Pass> known = PassesOf(DefaultPipeline());
  const absl::StatusOr<Pipeline> selected =
      SelectPasses(known, {"fold-known-contents", "fold-constants", "inline-constant-if", "remove-identity"});
  Rules rules;
  for (const Pass& pass : PassesOf(*selected)) rules.insert(rules.end(), pass.rules.begin(), pass.rules.end());
  Pass specialize = RewritePass("specialize", "Folds what follows from the shapes of the inputs.", std::move(rules));
  specialize.run = [rewrite = specialize.run, fold = std::ranges::find(known, "fold-subgraphs", &Pass::name)->run](
                       Graph& graph, PassManager& manager) -> absl::StatusOr<bool> {
    bool changed = false;
    for (bool folded = true; folded;) {
      ABSL_ASSIGN_OR_RETURN(const bool rewritten, rewrite(graph, manager));
      ABSL_ASSIGN_OR_RETURN(folded, fold(graph, manager));
      changed |= rewritten || folded;
    }
    return changed;
  };
  return Required(std::move(specialize));
}

Pass ExpandContribOpsPass() {
  return Required({std::string(kExpandContrib),
                   "Spells out ONNX Runtime's own ops, so that all rewrites apply to them.", ExpandContribOps});
}

Pass DecomposePass(const Backend& backend, PlanKind kind) {
  return Required({"decompose", "Replaces the ops that the backend lacks with simpler ones.",
                   [&backend, kind](Graph& graph, PassManager& manager) {
                     return DecomposeUnsupported(graph, manager, backend, kind);
                   }});
}

Pass AssignLayoutsPass(const Backend& backend) {
  return Required(
      {"assign-layouts", "Gives each tensor an order of its axes in memory, with reorders where two meet.",
       [&backend](Graph& graph, PassManager&) { return !graph.is_body() && LayoutAssigner(graph, backend).Run(); }});
}

}  // namespace graphopt
