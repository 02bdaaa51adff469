#include "graphopt/lowering/backend.h"

#include <cstring>

#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/op_context.h"
#include "lowering/interpreter_kernel.h"
#include "lowering/layout/reordering.h"

namespace graphopt {

absl::Status Reorder::Infer(InferContext& c) const { return c.Yield(c.dtype(0), c.dims(0)); }
absl::Status Reorder::Evaluate(EvalContext& c) const { return c.Yield(c.tensor(0)); }

Kernel InterpreterKernel(const Node& node) {
  const auto run = [&node](const Buffers& buffers) -> absl::Status {
    std::vector<Datum> operands;
    for (const Value* operand : node.operands_and_captures()) {
      Datum& datum = operands.emplace_back();
      if (!operand) continue;
      const Type& type = operand->type();
      datum = Reordered(Tensor::Borrow(type.dtype, type.sizes(), buffers.operands[operands.size() - 1]),
                        operand->layout(), {});
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> results, Evaluate(node, operands));
    for (const Value* result : node.results()) {
      if (result->num_uses() == 0) continue;
      const auto* tensor = std::get_if<Tensor>(&results[result->index()]);
      if (!tensor || Contradict(tensor->type(), result->type())) {
        return Invalid(node.Describe(), ": it gives ", TypeOf(results[result->index()]).ToString(), " in place of ",
                       result->type().ToString());
      }
      const Tensor placed = Reordered(*tensor, {}, result->layout());
      const std::string_view bytes = placed.bytes();
      if (!bytes.empty()) std::memcpy(buffers.results[result->index()], bytes.data(), bytes.size());
    }
    return absl::OkStatus();
  };
  return {"interpreter", run};
}

}  // namespace graphopt
