// Moves a model to another opset. Export respells what differs within one node; this rebuilds the rest.
#include "passes/surgery/opset.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_join.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/passes/surgery.h"
#include "ir/onnx/opsets/conformance.h"
#include "ir/support/guard.h"
#include "passes/rewrite/folding.h"
#include "passes/surgery/older_forms.h"
#include "passes/surgery/operation.h"
#include "passes/surgery/overhang.h"

namespace graphopt {
namespace {

// Of decompositions within decompositions, and of the nodes that compute a constant operand.
constexpr int kMaxDepth = 12;
// Operands that used to be attributes are this small.
constexpr int64_t kMaxComputedElements = 1024;

// The tensor, if it is small and known before the model runs. Visits at most `budget` nodes.
std::optional<Tensor> Compute(const Value* value, int& budget) {
  if (value->constant()) return *value->constant();
  const Type& type = value->type();
  if (!type.is_static() || Product(type.dims()).value() > kMaxComputedElements) return std::nullopt;
  if (const std::optional<Sizes> ints = KnownInts(value)) return Tensor::FromInts(type.dtype, type.sizes(), *ints);
  if (value->captured()) return Compute(value->captured(), budget);
  const Node* node = value->producer();
  if (!node || --budget < 0 || node->num_bodies() > 0 || node->op().Has(kNondeterministic | kQuantizes)) {
    return std::nullopt;
  }
  std::vector<Datum> operands(node->num_operands());
  for (int i = 0; i < node->num_operands(); ++i) {
    if (!node->operand(i)) continue;
    std::optional<Tensor> operand = Compute(node->operand(i), budget);
    if (!operand) return std::nullopt;
    operands[i] = *std::move(operand);
  }
  const absl::StatusOr<std::vector<Tensor>> results = Fold(*node, operands);
  return results.ok() ? std::optional((*results)[value->index()]) : std::nullopt;
}

class Retargeter {
 public:
  Retargeter(int from, int to) : from_(from), to_(to) {}

  // Returns a clause for each node that cannot be moved.
  std::vector<std::string> Run(Graph& graph, int depth = 0) const {
    std::vector<std::string> failures;
    for (Node& node : graph.nodes()) {
      for (int i = 0; i < node.num_bodies(); ++i) {
        std::ranges::move(Run(graph.mutable_body(node, i), depth), std::back_inserter(failures));
      }
      if (Check(node).ok()) continue;
      const std::string subject = node.Describe();
      if (const absl::Status status = Move(graph, node, depth); !status.ok()) {
        failures.push_back(absl::StrCat(subject, ": ", status.message()));
      }
    }
    return failures;
  }

 private:
  absl::Status Check(const Node& node) const {
    if (from_ >= 18 && to_ < 18 && MaySplitUnevenly(node)) return Unsupported("its parts may be unequal");
    if (AveragesDifferently(node, to_)) return Unsupported("opset 19 changed the average of a window past the image");
    const std::string_view name = node.op().name();
    if (from_ >= 18 && to_ < 18 && (name == "OptionalGetElement" || name == "OptionalHasElement") && node.operand(0) &&
        node.operand(0)->type().container == Container::kSequence) {
      return Unsupported("it takes only optionals before opset 18");
    }
    return CheckExportable(node, to_);
  }

  // For a node that fails Check. Its bodies have been moved.
  absl::Status Move(Graph& graph, Node& node, int depth) const {
    Builder constants(graph, &node);
    for (int i = 1; i < node.num_operands(); ++i) {
      if (Value* constant = AsNewConstant(node.operand(i), constants)) graph.SetOperand(node, i, constant);
    }
    graph.Reinfer(node).IgnoreError();
    absl::Status reason = Check(node);
    if (reason.ok() || depth > kMaxDepth) return reason;

    Builder builder(graph, &node);
    const absl::StatusOr<Values> results = Rebuild(node, builder);
    if (!results.ok() || !builder.status().ok() || std::ranges::any_of(node.results(), [&](const Value* result) {
          return result->num_uses() > 0 && !(*results)[result->index()];
        })) {
      builder.Discard();
      return reason;
    }
    for (Node* added : builder.added()) {
      // A node that stands for the old one alone keeps its name.
      if (added->origin().name != node.origin().name || added->origin().sources != node.origin().sources) {
        graph.mutable_origin(*added) = {.sources = node.origin().sources, .rule = "target-opset"};
      }
    }
    const bool bodies_are_moved = node.num_bodies() > 0;
    ReplaceNode(graph, node, *results);
    const absl::Status status = MoveAll(graph, builder.added(), bodies_are_moved, depth + 1);
    return status.ok() ? status : Unsupported(reason.message(), ", and in its place ", status.message());
  }

  absl::Status MoveAll(Graph& graph, std::vector<Node*> nodes, bool bodies_are_moved, int depth) const {
    // A function also computes the optional results that nobody asked for.
    for (Node*& node : std::views::reverse(nodes)) {
      if (!node->is_used()) graph.Erase(*std::exchange(node, nullptr));
    }
    std::erase(nodes, nullptr);
    for (Node* node : nodes) {
      for (int i = 0; i < node->num_bodies() && !bodies_are_moved; ++i) {
        const std::vector<std::string> failures = Run(graph.mutable_body(*node, i), depth);
        if (!failures.empty()) return Unsupported(failures.front());
      }
      graph.Reinfer(*node).IgnoreError();
      if (Check(*node).ok()) continue;
      const std::string op(node->op().name());
      ABSL_RETURN_IF_ERROR(WithContext(op, Move(graph, *node, depth)));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Values> Rebuild(const Node& node, Builder& builder) const {
    if (node.num_results() == 1) {
      if (Value* constant = AsNewConstant(node.result(), builder)) return Values{constant};
    }
    if (const auto* opaque = node.As<ops::Opaque>()) {
      if (std::optional<ops::Opaque> moved = InOpset(*opaque, node.num_operands(), node.num_results(), to_)) {
        return CopyAs(*std::move(moved), node, builder);
      }
    }
    if (AveragesDifferently(node, to_)) return Values{BuildSameAverage(node, builder)};
    if (Values results = BuildOlderForm(node, to_, builder); !results.empty()) {
      results.resize(node.num_results());
      return results;
    }
    return Decompose(node, builder);
  }

  int from_;
  int to_;
};

}  // namespace

Value* AsNewConstant(const Value* value, Builder& builder) {
  int budget = 4 * kMaxDepth;
  const std::optional<Tensor> tensor = value && !value->constant() ? Compute(value, budget) : std::nullopt;
  return tensor ? builder.Constant(*tensor) : nullptr;
}

absl::Status RebuildForOpset(Model& model, int opset) {
  ABSL_RETURN_IF_ERROR(RemoveUnusedNodes(model));
  const Retargeter retargeter(model.opset, opset);
  std::vector<std::string> failures = retargeter.Run(*model.graph);
  if (failures.empty()) {
    // Operands that have become constants make later types more exact, which may show that more must move.
    ABSL_RETURN_IF_ERROR(model.graph->ReinferAll().status());
    failures = retargeter.Run(*model.graph);
  }
  if (failures.empty()) {
    model.opset = opset;
    return RemoveUnusedNodes(model);
  }
  constexpr size_t kMaxListed = 5;
  if (const size_t count = failures.size(); count > kMaxListed) {
    failures.resize(kMaxListed);
    failures.push_back(absl::StrCat(count - kMaxListed, " more nodes"));
  }
  return Unsupported("opset ", opset, " cannot express ", absl::StrJoin(failures, "; "),
                     opset == model.opset ? "; write the model in a later opset first"
                                          : absl::StrCat("; choose an opset nearer to the model's ", model.opset));
}

absl::Status SetOpset(Model& model, int opset) try {
  if (opset < 1 || opset > kLatestOpset) return Invalid("there is no opset ", opset, "; choose 1 to ", kLatestOpset);
  if (opset == model.opset) return absl::OkStatus();
  return Operate(model, [&](Model& copy) { return RebuildForOpset(copy, opset); });
} catch (...) {
  return Caught("change the model");
}

}  // namespace graphopt
