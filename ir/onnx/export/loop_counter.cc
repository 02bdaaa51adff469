#include "ir/onnx/export/loop_counter.h"

#include "graphopt/ir/builder.h"
#include "graphopt/ir/ops/shape.h"

namespace graphopt {
namespace {

constexpr int kCounter = 0;
constexpr int kCondition = 1;

absl::Status ReadAsList(Graph& body, Value* input) {
  if (input->num_uses() == 0) return absl::OkStatus();
  Builder b(body, body.first());
  Value* list = b.Add(ops::Reshape{}, input, b.Ints({1}));
  ABSL_RETURN_IF_ERROR(b.status());
  body.ReplaceAllUses(input, list);
  body.SetOperand(*list->producer(), 0, input);
  return absl::OkStatus();
}

}  // namespace

absl::Status KeepDeclaredRanks(NodeSpec& loop, Graph& graph) {
  Graph& body = *loop.bodies.front();
  if (body.inputs().size() < loop.captures.size() + 2) return absl::OkStatus();
  for (Value* input : body.inputs().first(2)) {
    if (!input->type().is_ranked() || input->type().rank() > 1) continue;
    const int rank = input->type().rank();
    if (input->index() == kCounter || std::ssize(loop.operands) <= kCondition || !loop.operands[kCondition]) {
      if (rank == 1) ABSL_RETURN_IF_ERROR(ReadAsList(body, input));
      continue;
    }
    Value*& condition = loop.operands[kCondition];
    if (condition->type().is_ranked() && condition->type().rank() == rank) continue;
    Builder b(graph);
    condition = b.Add(ops::Reshape{}, condition, b.Ints(Sizes(rank, 1)));
    ABSL_RETURN_IF_ERROR(b.status());
  }
  return absl::OkStatus();
}

}  // namespace graphopt
