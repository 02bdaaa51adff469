#include "lowering/demands.h"

#include <unistd.h>

#include "graphopt/ir/ops/control_flow.h"
#include "graphopt/ir/ops/core.h"

namespace graphopt {
namespace {

// 1 unless the node is a Loop that nothing but its constant count can stop.
int64_t CertainTrips(const Node& node) {
  const std::optional<Sizes> count =
      node.Is<ops::Loop>() && node.operand(0) ? KnownInts(node.operand(0)) : std::nullopt;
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
    const int64_t trips = CertainTrips(node);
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

}  // namespace

absl::Status CheckMemory(std::string_view what, int64_t bytes, const ModelLimits& limits) {
  static const int64_t kInstalled = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  const int64_t limit = limits.max_memory.value_or(kInstalled);
  if (bytes <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(what, " needs ", bytes, " bytes of memory, over the limit of ",
                                                   limit, "; use smaller inputs, or raise --max-memory"));
}

absl::Status CheckDemands(const Graph& graph, const ModelLimits& limits) {
  for (const Node& node : graph.nodes()) {
    for (const Value* result : node.results()) {
      const Type& type = result->type();
      if (!type.is_static() || (result->constant() && !result->constant()->is_splat())) continue;
      const int64_t bytes = CountElements(type.sizes()).value_or(0) * ElementSize(type.dtype);
      if (CheckMemory("", bytes, limits).ok()) continue;
      return CheckMemory(absl::StrCat(node.Describe(), ": ", type.ToString()), bytes, limits);
    }
  }
  return CheckTrips(graph, std::max<int64_t>(limits.max_trips, 1), limits);
}

}  // namespace graphopt
