#include "ir/eval/limit_checks.h"

#include <algorithm>

#include "graphopt/ir/ops/control_flow.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/sequence.h"
#include "ir/graph/inference.h"

namespace graphopt {
namespace {

// 1 unless the node is a Loop that nothing but its constant count can stop. One without a count never ends.
int64_t CertainTrips(const Node& node) {
  if (!node.Is<ops::Loop>()) return 1;
  const std::optional<Sizes> count = node.operand(0) ? KnownInts(node.operand(0)) : Sizes{INT64_MAX};
  if (!count || count->size() != 1 || node.body(0).outputs().empty() || node.body(0).inputs().size() < 2) return 1;
  const auto is_true = [](const Value* value) {
    return value->constant() && value->constant()->UniformValue().value_or(0) != 0;
  };
  const Value* goes_on = node.body(0).outputs()[0];
  while (goes_on->ProducedBy<ops::Identity>()) goes_on = goes_on->producer()->operand(0);
  const bool starts = !node.operand(1) || is_true(node.operand(1));
  return starts && (goes_on == node.body(0).inputs()[1] || is_true(goes_on)) ? std::max<int64_t>(count->front(), 1) : 1;
}

absl::Status CheckTrips(const Graph& graph, int64_t allowed, const ModelLimits& limits) {
  for (const Node& node : graph.nodes()) {
    if (!node.is_used()) continue;
    const int64_t trips = CertainTrips(node);
    if (trips > 1 && !node.operand(0)) return absl::ResourceExhaustedError(node.Describe() + " never ends");
    if (trips > allowed) {
      return absl::ResourceExhaustedError(absl::StrCat(node.Describe(), " makes ", trips,
                                                       " trips, which with any loops around it is over the limit of ",
                                                       limits.max_trips, "; raise --max-trips"));
    }
    // The branch of an If may never be taken.
    if (node.Is<ops::Loop>()) ABSL_RETURN_IF_ERROR(CheckTrips(node.body(0), allowed / trips, limits));
  }
  return absl::OkStatus();
}

absl::Status CheckWork(const Node& node, const ModelLimits& limits) {
  // Such an op hands its operands on, or has no types that tell.
  if (node.op().Has(kAnyOperands)) return absl::OkStatus();
  InferContext context = ContextOf(node);
  context.results() = TypesOf(node.results());
  ABSL_ASSIGN_OR_RETURN(const Work work, EstimateWork(node.op(), context));
  if (node.Is<ops::SplitToSequence>()) ABSL_RETURN_IF_ERROR(CheckMemory("its sequence", work.bytes, limits));
  const auto is_empty = [](const Type& type) { return type.is_static() && CountElements(type.sizes()) == 0; };
  return std::ranges::all_of(context.results(), is_empty) ? absl::OkStatus() : CheckSteps(work.steps, 1e5, limits);
}

}  // namespace

absl::Status CheckLimits(const Node& node, const ModelLimits& limits) {
  for (const Value* result : node.results()) {
    const Type& type = result->type();
    if (!type.is_static() || (result->constant() && !result->constant()->is_splat())) continue;
    const auto bytes = static_cast<double>(CountElements(type.sizes()).value_or(0) * ElementSize(type.dtype));
    if (CheckMemory("", bytes, limits).ok()) continue;
    return CheckMemory(absl::StrCat(node.Describe(), ": ", type.ToString()), bytes, limits);
  }
  const absl::Status status = CheckWork(node, limits);
  return status.ok() ? status : WithContext(node.Describe(), status);
}

absl::Status CheckLimits(const Graph& graph, const ModelLimits& limits) {
  for (const Node& node : graph.nodes()) {
    if (node.is_used()) ABSL_RETURN_IF_ERROR(CheckLimits(node, limits));
  }
  return CheckTrips(graph, std::max<int64_t>(limits.max_trips, 1), limits);
}

}  // namespace graphopt
