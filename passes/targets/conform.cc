// Searches for a form of each node whose parts the target accepts, or have such forms themselves.
#include <algorithm>
#include <ranges>

#include "absl/strings/str_join.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/passes/targets.h"
#include "ir/onnx/imports.h"
#include "ir/onnx/opsets/unknown_ops.h"
#include "ir/ops/contrib/contrib.h"
#include "ir/support/guard.h"
#include "passes/rewrite/folding.h"
#include "passes/surgery/older_forms.h"
#include "passes/surgery/operation.h"
#include "passes/surgery/opset.h"
#include "passes/targets/forms.h"

namespace graphopt::targets {
namespace {

Values Folded(const Site& site) {
  const Node& node = *site.node;
  if (Value* known = node.num_results() == 1 ? AsNewConstant(node.result(), *site.b) : nullptr) return {known};
  Values results;
  if (!IsFoldable(node)) return results;
  for (const Tensor& tensor : Fold(node).value_or(std::vector<Tensor>{})) results.push_back(site.b->Constant(tensor));
  return results;
}

// In the order in which they are tried.
const Forms& AllForms() {
  static const Forms kAll = [] {
    Forms all;
    for (const auto family :
         {OnnxRuntimeForms, BlockForms, Int32Forms, RankForms, LoopForms, ArithmeticForms, LayerForms}) {
      std::ranges::copy(family(), std::back_inserter(all));
    }
    all.push_back({{}, [](const Site& site) { return BuildOlderForm(*site.node, site.opset, *site.b); }});
    all.push_back({{}, [](const Site& site) { return Decompose(*site.node, *site.b).value_or(Values{}); }});
    // Last, since it may unpack or copy a weight.
    all.push_back({{}, Folded});
    return all;
  }();
  return kAll;
}

class Conformer {
 public:
  Conformer(const Target& target, int opset) : target_(&target), opset_(opset) {}

  // What cannot be rebuilt stays. Its readers may still do without it.
  void Run(Graph& graph) {
    for (Node& node : graph.nodes()) {
      if (steps_.empty()) failures_left_ = kMostFailures;
      if (node.is_used()) Conform(graph, node);
    }
  }

  bool has_changed() const { return has_changed_; }

 private:
  // Of forms within forms, and of those tried in vain for one node of the model.
  static constexpr size_t kMostSteps = 12;
  static constexpr int kMostFailures = 2000;

  bool Conform(Graph& graph, Node& node) {
    // A definition may hold this library's own ops, which nobody else runs.
    const bool is_ours = target_->is_file && !steps_.empty() && node.op().domain() == "graphopt";
    if (is_ours || !target_->Accepts(node, opset_).ok()) return Rebuild(graph, node);
    for (int i = 0; i < node.num_bodies() && !IsUnknown(node.op()); ++i) Run(graph.mutable_body(node, i));
    return true;
  }

  bool Rebuild(Graph& graph, Node& node) {
    if (Product(node.result()->type().shape.value_or(Dims{Dim::Unknown()})).AtMost(Type::kMaxContents) ==
            Answer::kYes &&
        Try(graph, node, AllForms().back())) {
      return true;
    }
    const auto is_ranked = [](const Value* value) { return !value || value->type().is_ranked(); };
    if (node.num_bodies() == 0 && !std::ranges::all_of(node.operands(), is_ranked)) return false;
    return std::ranges::any_of(AllForms(), [&](const Form& form) {
      return (form.ops.empty() || std::ranges::count(form.ops, node.op().name()) > 0) && Try(graph, node, form);
    });
  }

  // Either replaces the node, or leaves the graph as it was.
  bool Try(Graph& graph, Node& node, const Form& form) {
    // A body may hold the op of its node, but any other form would go round in circles.
    const std::pair step(&form, absl::StrCat(node.op().domain(), " ", node.op().name()));
    const bool is_repeated = node.num_bodies() == 0 && std::ranges::count(steps_, step) > 0;
    if (is_repeated || steps_.size() == kMostSteps || failures_left_ <= 0) return false;
    const Node* before = node.previous();
    Builder b(graph, &node);
    Values results = form.build({&node, &b, target_, opset_});
    const auto is_missing = [&](const Value* old) {
      return old->num_uses() > 0 && (old->index() >= std::ssize(results) || !results[old->index()]);
    };
    bool succeeds = b.status().ok() && !results.empty() && std::ranges::none_of(node.results(), is_missing);
    if (succeeds) {
      results.resize(node.num_results());
      steps_.push_back(step);
      succeeds = ConformParts(graph, node, b.added(), results);
      steps_.pop_back();
      failures_left_ -= succeeds ? 0 : 1;
    }
    if (!succeeds) {
      while (node.previous() != before) graph.Erase(*node.previous());
      return false;
    }
    ReplaceNode(graph, node, results);
    return has_changed_ = true;
  }

  // `parts` stand before `node`, and give `results`, which follow as the parts are replaced.
  bool ConformParts(Graph& graph, Node& node, std::vector<Node*> parts, Values& results) {
    Builder holder(graph, &node);
    for (Value*& result : results) {
      const bool is_needed = node.result(static_cast<int>(&result - results.data()))->num_uses() > 0;
      result = is_needed ? holder.Add(ops::Identity{}, result) : nullptr;
    }
    for (Node*& part : std::views::reverse(parts)) {
      if (!part->is_used()) graph.Erase(*std::exchange(part, nullptr));
    }
    for (Node* part : parts) {
      if (!part || part->Is<ops::Constant>()) continue;
      if (part->origin().sources.empty())
        graph.mutable_origin(*part) = {.sources = node.origin().sources, .rule = "target"};
      graph.Reinfer(*part).IgnoreError();
      // Later forms need to see their weights. A reshape of too high a rank may yet lose its readers.
      const bool reshapes = part->op().Has(kReshapes);
      if (reshapes && part->operand(0)->constant() && Try(graph, *part, AllForms().back())) continue;
      if (reshapes && target_->restrictions.ExceedsRank(part->result()->type())) continue;
      if (!Conform(graph, *part)) return false;
    }
    for (Value*& result : results) {
      if (result) graph.Erase(*std::exchange(result, result->producer()->operand(0))->producer());
    }
    return true;
  }

  const Target* target_;
  int opset_;
  std::vector<std::pair<const Form*, std::string>> steps_;
  int failures_left_ = kMostFailures;
  bool has_changed_ = false;
};

absl::Status CheckAllAccepted(const Model& model, const Target& target) {
  // By op and reason, in the order of the graph.
  std::vector<std::pair<std::string, std::vector<std::string>>> refused;
  Walk(*model.graph, [&](const Node& node) {
    const absl::Status status = target.Accepts(node, model.opset);
    if (status.ok()) return;
    auto group = std::ranges::find(refused, status.message(), [](const auto& entry) -> auto& { return entry.first; });
    if (group == refused.end()) group = refused.insert(group, {std::string(status.message()), {}});
    group->second.push_back(node.Describe());
  });
  if (refused.empty()) return absl::OkStatus();
  return Unsupported("no form of these nodes fits the target: ",
                     absl::StrJoin(refused, "; ", [](std::string* text, const auto& group) {
                       absl::StrAppend(text, absl::StrJoin(group.second, ", "), " (", group.first, ")");
                     }));
}

// Returns whether it changed the model.
absl::StatusOr<bool> RebuildRefused(Model& model, const Target& target) {
  Conformer conformer(target, model.opset);
  ABSL_RETURN_IF_ERROR(RemoveUnusedNodes(model));
  conformer.Run(*model.graph);
  ABSL_RETURN_IF_ERROR(RemoveUnusedNodes(model));
  ABSL_RETURN_IF_ERROR(model.graph->ReinferAll().status());
  DropLackingImports(model, target);
  return conformer.has_changed();
}

}  // namespace
}  // namespace graphopt::targets

namespace graphopt {

int OpsetFor(const Model& model, const Target& target) {
  constexpr int kFirstWithBlocks = 21, kFirstWithKernels = 7;
  const auto newest = target.versions.find("");
  const int start = newest == target.versions.end() ? model.opset : std::min(model.opset, newest->second);
  bool lacks_blocks = false;
  Walk(*model.graph, [&](const Node& node) {
    const bool has_blocks = node.op().name() == "MatMulNBits" || node.op().name() == "GatherBlockQuantized";
    lacks_blocks |= has_blocks && ops::FindContribOp(node) && !target.Accepts(node, start).ok();
  });
  if (lacks_blocks) return std::max(start, kFirstWithBlocks);
  for (int opset = std::max(start, kFirstWithKernels); target.check && opset >= kFirstWithKernels; --opset) {
    bool suits = true;
    // A node that is refused in all opsets has no say.
    Walk(*model.graph, [&](const Node& node) {
      suits &= target.check(node, opset).ok() || !target.check(node, kFirstWithKernels).ok();
    });
    if (suits) return opset;
  }
  return start;
}

absl::Status Conform(Model& model, const Target& target) {
  return Operate(model, [&](Model& copy) -> absl::Status {
    ABSL_RETURN_IF_ERROR(targets::RebuildRefused(copy, target).status());
    return targets::CheckAllAccepted(copy, target);
  });
}

absl::Status OptimizeFor(Model& model, PassOptions options, const Pipeline& pipeline) try {
  const Target target = options.target;
  const bool fuses = target.spellings.has_onnx_runtime_ops;
  // Rules recognise the standard's newest ops, whose nodes then become the target's. They read sizes with a
  // Shape of some axes, which every opset can spell out.
  if (fuses)
    options.target.respells = [](const Node& node) {
      return targets::HasOnnxRuntimeForm(node) || node.Is<ops::Shape>();
    };
  PassManager first(model, options);
  ABSL_RETURN_IF_ERROR(first.Run(pipeline));
  ABSL_ASSIGN_OR_RETURN(const bool has_changed, targets::RebuildRefused(model, target));
  options.target = target;
  options.max_rewrites -= first.num_rewrites();
  PassManager second(model, options);
  if (has_changed) ABSL_RETURN_IF_ERROR(second.Run(pipeline));
  return targets::CheckAllAccepted(model, target);
} catch (...) {
  return Caught("optimize the model");
}

}  // namespace graphopt
