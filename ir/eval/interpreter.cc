#include "graphopt/ir/interpreter.h"

#include <algorithm>

#include "graphopt/ir/builder.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/control_flow.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/sequence.h"
#include "ir/eval/supervised_run.h"
#include "ir/eval/work.h"
#include "ir/graph/disputes.h"
#include "ir/graph/inference.h"
#include "ir/graph/schemas.h"
#include "ir/support/guard.h"

namespace graphopt {
namespace {

// Tensor operands become constants, so that the decomposition sees everything about them.
absl::StatusOr<std::vector<Datum>> EvaluateDecomposition(const Node& node, absl::Span<const Datum> operands) {
  Graph graph;
  Builder builder(graph);
  Values values;
  std::vector<Datum> inputs;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (const auto* tensor = std::get_if<Tensor>(&operands[i])) {
      values.push_back(builder.Constant(*tensor));
    } else if (const Value* operand = node.operands_and_captures()[i]) {
      values.push_back(graph.AddInput("", operand->type()));
      inputs.push_back(operands[i]);
    } else {
      values.push_back(nullptr);
    }
  }
  builder.Copy(node, values);
  ABSL_RETURN_IF_ERROR(builder.status());
  Node& copy = *builder.added().back();
  ABSL_ASSIGN_OR_RETURN(Values results, Decompose(copy, builder));
  graph.Erase(copy);
  graph.SetOutputs(std::move(results));
  return Interpret(graph, inputs);
}

// Of an op with kAnyOperands. These few go through all that they are given, and the rest only hand it on.
Work WorkOnData(const Operator& op, absl::Span<const Datum> operands) {
  if (!op.Is<ops::Cast, ops::CastLike, ops::ConcatFromSequence, ops::Scan>()) return {};
  Work work;
  const auto add = [&](const Tensor& tensor) {
    double extent = 1;
    for (const int64_t size : tensor.sizes()) extent *= static_cast<double>(std::max<int64_t>(size, 1));
    // Scan runs its body for each slice, even of an empty tensor.
    work.bytes += extent * ElementSize(tensor.dtype());
    work.steps += extent;
  };
  for (const Datum& operand : operands.first(op.Is<ops::CastLike>() ? 1 : operands.size())) {
    if (const auto* tensor = std::get_if<Tensor>(&operand)) add(*tensor);
    if (const auto* sequence = std::get_if<Sequence>(&operand)) std::ranges::for_each(sequence->tensors, add);
  }
  return work;
}

// A kernel would still loop over the other axes, however long they are.
bool IsVastAndEmpty(const Type& type) {
  constexpr int64_t kVast = int64_t{1} << 20U;
  if (!type.is_static()) return false;
  Sizes others = type.sizes();
  return std::erase(others, 0) > 0 && CountElements(others) > kVast;
}

absl::StatusOr<std::vector<Datum>> EvaluateKernel(const Node& node, absl::Span<const Datum> operands) {
  Operator op = node.op();
  std::vector<Type> result_types;
  if (!op.Has(kAnyOperands)) {
    std::vector<Type> types(node.num_operands());
    std::vector<InferContext::Operand> known(types.size());
    for (int i = 0; i < node.num_operands(); ++i) {
      if (!node.operand(i)) continue;
      const auto* tensor = std::get_if<Tensor>(&operands[i]);
      if (!tensor) return Invalid("operand ", i, " is no tensor");
      types[i] = tensor->type();
      known[i] = {&types[i], tensor};
    }
    InferContext inference(std::move(known), node.num_results());
    ABSL_ASSIGN_OR_RETURN(op, InferTypes(op, inference));
    if (WorkLimit::is_folding() && IsInDispute(inference)) {
      return absl::FailedPreconditionError("ONNX and ONNX Runtime disagree on its result");
    }
    if (std::ranges::all_of(inference.results(), IsVastAndEmpty)) {
      std::vector<Datum> results;
      for (const Type& type : inference.results()) results.emplace_back(Tensor(type.dtype, type.sizes()));
      return results;
    }
    ABSL_ASSIGN_OR_RETURN(const Work work, EstimateWork(op, inference));
    ABSL_RETURN_IF_ERROR(WorkLimit::Spend(work));
    result_types = std::move(inference.results());
  } else {
    ABSL_RETURN_IF_ERROR(WorkLimit::Spend(WorkOnData(op, operands.first(node.num_operands()))));
  }
  EvalContext context(node, operands, std::move(result_types));
  ABSL_RETURN_IF_ERROR(op.def().evaluate(op.erased(), context));
  return std::move(context.results());
}

absl::StatusOr<std::vector<Datum>> EvaluateOrCatch(const Node& node, absl::Span<const Datum> operands) try {
  return node.op().def().evaluate ? EvaluateKernel(node, operands) : EvaluateDecomposition(node, operands);
} catch (const std::bad_variant_access&) {
  return Invalid("a value is a tensor where a sequence is needed, or the reverse, or an empty optional");
} catch (...) {
  return Caught("compute its result");
}

}  // namespace

absl::StatusOr<std::vector<Datum>> Evaluate(const Node& node, absl::Span<const Datum> operands) try {
  absl::StatusOr<std::vector<Datum>> results = EvaluateOrCatch(node, operands);
  if (!results.ok()) return WithContext(node.Describe(), results.status());
  return results;
} catch (...) {
  return Caught("run a node");
}

bool CanEvaluate(const Node& node) {
  const OpDef& def = node.op().def();
  return def.evaluate || (def.decompose && !node.Is<ops::Opaque>()) || HasSchemaDecomposition(node);
}

absl::StatusOr<std::vector<Datum>> Interpret(const Graph& graph, absl::Span<const Datum> inputs) {
  return Guarded("run the graph", [&] {
    return InterpretVisiting(graph, inputs, [](const Node&, absl::Span<const Datum>, std::vector<Datum>&) {});
  });
}

}  // namespace graphopt
