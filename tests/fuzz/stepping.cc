#include "tests/fuzz/stepping.h"

#include <map>

#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/ops/control_flow.h"

namespace graphopt::fuzz {
namespace {

bool IsTrue(const Datum& condition) { return std::get<Tensor>(condition).IntAt(0) != 0; }

// Replaces the carried values among `results` with those that the hook has had its say on.
absl::Status StepThroughLoop(const Node& loop, absl::Span<const Datum> operands, std::vector<Datum>& results,
                             Hook hook) {
  std::vector<Datum> arguments(operands.begin(), operands.end());
  const int num_carried = loop.num_operands() - 2;
  for (int64_t trip = 0; trip < std::get<Tensor>(operands[0]).IntAt(0) && IsTrue(arguments[1]); ++trip) {
    arguments[0] = Tensor::FromInts(DType::kInt64, {}, {trip});
    ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> next, InterpretWith(loop.body(0), arguments, hook));
    std::copy_n(next.begin(), 1 + num_carried, arguments.begin() + 1);
  }
  std::copy_n(arguments.begin() + 2, std::min(num_carried, loop.num_results()), results.begin());
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Datum>> Step(const Node& node, absl::Span<const Datum> operands, Hook hook) {
  // This also checks the operands.
  ABSL_ASSIGN_OR_RETURN(std::vector<Datum> results, Evaluate(node, operands));
  if (node.Is<ops::If>()) return InterpretWith(node.body(IsTrue(operands[0]) ? 0 : 1), operands.subspan(1), hook);
  if (node.Is<ops::Loop>() && node.operand(0) && node.operand(1)) {
    ABSL_RETURN_IF_ERROR(StepThroughLoop(node, operands, results, hook));
  }
  return results;
}

}  // namespace

absl::StatusOr<std::vector<Datum>> InterpretWith(const Graph& graph, absl::Span<const Datum> inputs, Hook hook) {
  std::map<const Value*, Datum> data = {{nullptr, {}}};
  const auto data_of = [&](absl::Span<Value* const> values) {
    std::vector<Datum> found;
    for (const Value* value : values) found.push_back(data.at(value));
    return found;
  };
  for (const Value* input : graph.inputs()) ABSL_RETURN_IF_ERROR(hook(input, data[input] = inputs[input->index()], {}));
  for (const Node& node : graph.nodes()) {
    if (!node.is_used()) continue;
    const std::vector<Datum> operands = data_of(node.operands_and_captures());
    ABSL_ASSIGN_OR_RETURN(std::vector<Datum> results, Step(node, operands, hook));
    for (const Value* result : node.results()) {
      ABSL_RETURN_IF_ERROR(hook(result, data[result] = std::move(results[result->index()]), operands));
    }
  }
  return data_of(graph.outputs());
}

}  // namespace graphopt::fuzz
