#include "ir/onnx/import/body_checks.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "graphopt/ir/ops/control_flow.h"
#include "graphopt/ir/ops/shape.h"
#include "ir/graph/inference.h"

namespace graphopt {
namespace {

// Whether the value is seen, within a few steps, to come from the model's inputs and from no shape.
bool DependsOnDataAlone(const Value* condition) {
  constexpr int kMostSteps = 32;
  std::vector<const Value*> open = {condition};
  bool reads_input = false;
  for (int step = 0; !open.empty(); ++step) {
    const Value* value = open.back();
    open.pop_back();
    while (value && value->captured()) value = value->captured();
    const Node* node = value ? value->producer() : nullptr;
    if (step > kMostSteps || (node && (node->Is<ops::Shape, ops::Size>() || node->num_bodies() > 0))) return false;
    if (node) open.insert(open.end(), node->operands().begin(), node->operands().end());
    reads_input |= value && !node && !value->graph().is_body();
  }
  return reads_input;
}

absl::Status CheckInputCount(const Node& node, const Graph& body) {
  if (!node.Is<ops::If, ops::Loop, ops::Scan, ops::SequenceMap>()) return absl::OkStatus();
  const int64_t given = node.Is<ops::If>() ? 0 : std::max(node.num_operands(), node.Is<ops::Loop>() ? 2 : 0);
  const int64_t taken = std::ssize(body.inputs()) - std::ssize(node.captures());
  return taken == given ? absl::OkStatus() : Invalid("its body has ", taken, " inputs, but is given ", given);
}

absl::Status CheckAxes(const Node& node) {
  if (node.num_results() == 0 || node.result(0)->type().dtype != DType::kUndefined) return absl::OkStatus();
  InferContext context = ContextOf(node);
  const absl::Status status = InferTypes(node.op(), context).status();
  const std::string_view cause = status.message();
  const bool is_of_axes = (cause.starts_with("axis ") && absl::StrContains(cause, "out of range")) ||
                          absl::StrContains(cause, "is no order of the axes");
  return is_of_axes ? status : absl::OkStatus();
}

absl::Status Check(const Graph& graph, bool is_reached) {
  for (const Node& node : graph.nodes()) {
    absl::Status status = graph.is_body() && is_reached ? CheckAxes(node) : absl::OkStatus();
    for (int i = 0; i < node.num_bodies(); ++i) {
      status.Update(CheckInputCount(node, node.body(i)));
      status.Update(Check(node.body(i), is_reached && (!node.Is<ops::If>() || DependsOnDataAlone(node.operand(0)))));
    }
    if (!status.ok()) return WithContext(node.Describe(), status);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckBodies(const Graph& graph) { return Check(graph, true); }

}  // namespace graphopt
