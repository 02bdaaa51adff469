#include "graphopt/ir/interpreter.h"

#include <new>
#include <stdexcept>

#include "absl/container/flat_hash_map.h"
#include "graphopt/ir/builder.h"
#include "graphopt/ir/ops/core.h"
#include "ir/guard.h"
#include "ir/inference.h"
#include "ir/onnx/schema.h"
#include "ir/stepwise.h"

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
    result_types = std::move(inference.results());
  }
  EvalContext context(node, operands, std::move(result_types));
  ABSL_RETURN_IF_ERROR(op.def().evaluate(op.erased(), context));
  return std::move(context.results());
}

absl::StatusOr<std::vector<Datum>> EvaluateOrCatch(const Node& node, absl::Span<const Datum> operands) try {
  return node.op().def().evaluate ? EvaluateKernel(node, operands) : EvaluateDecomposition(node, operands);
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("there is not enough memory for its result");
} catch (const std::length_error&) {
  return absl::ResourceExhaustedError("there is not enough memory for its result");
} catch (const std::bad_variant_access&) {
  return Invalid("a value is a tensor where a sequence is needed, or the reverse, or an empty optional");
}

}  // namespace

absl::StatusOr<std::vector<Datum>> Evaluate(const Node& node, absl::Span<const Datum> operands) {
  absl::StatusOr<std::vector<Datum>> results = EvaluateOrCatch(node, operands);
  if (!results.ok()) return WithContext(node.Describe(), results.status());
  return results;
}

bool CanEvaluate(const Node& node) {
  const OpDef& def = node.op().def();
  return def.evaluate || (def.decompose && !node.Is<ops::Opaque>()) || HasSchemaDecomposition(node.op());
}

absl::StatusOr<std::vector<Datum>> Interpret(const Graph& graph, absl::Span<const Datum> inputs) {
  return Guarded("run the graph", [&] {
    return InterpretStepwise(graph, inputs, [](const Node&, absl::Span<const Datum>, std::vector<Datum>&) {});
  });
}

absl::StatusOr<std::vector<Datum>> InterpretStepwise(const Graph& graph, absl::Span<const Datum> inputs,
                                                     NodeVisitor visit) {
  if (inputs.size() != graph.inputs().size()) {
    return Invalid("the graph has ", graph.inputs().size(), " inputs, but was given ", inputs.size());
  }
  struct Live {
    Datum datum;
    int uses_left;
  };
  absl::flat_hash_map<const Value*, Live> live;
  const auto define = [&](const Value* value, Datum datum) {
    if (value->num_uses() > 0) live.emplace(value, Live{std::move(datum), value->num_uses()});
  };
  const auto consume = [&](absl::Span<Value* const> values) {
    std::vector<Datum> data(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      if (!values[i]) continue;
      const auto found = live.find(values[i]);
      data[i] = found->second.datum;
      if (--found->second.uses_left == 0) live.erase(found);
    }
    return data;
  };
  for (const Value* input : graph.inputs()) define(input, inputs[input->index()]);
  for (const Node& node : graph.nodes()) {
    const std::vector<Datum> operands = consume(node.operands_and_captures());
    if (!node.is_used()) continue;
    ABSL_ASSIGN_OR_RETURN(std::vector<Datum> results, Evaluate(node, operands));
    visit(node, operands, results);
    for (int i = 0; i < node.num_results(); ++i) define(node.result(i), std::move(results[i]));
  }
  return consume(graph.outputs());
}

}  // namespace graphopt
