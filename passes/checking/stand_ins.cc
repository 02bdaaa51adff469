#include "passes/checking/stand_ins.h"

#include <algorithm>

#include "graphopt/ir/builder.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/ops/activations.h"
#include "graphopt/ir/ops/core.h"
#include "passes/checking/inputs/sample_inputs.h"

namespace graphopt {
namespace {

// Stands for the operands of `node` in another graph, and tells inference all about the tensors.
Values OperandsIn(Graph& graph, const Node& node, absl::Span<const Datum> operands) {
  Values values;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Value* operand = node.operands_and_captures()[i];
    if (const auto* tensor = std::get_if<Tensor>(&operands[i])) {
      values.push_back(Builder(graph).Constant(*tensor));
    } else {
      values.push_back(operand ? graph.AddInput("", operand->type()) : nullptr);
    }
  }
  return values;
}

// Gives `sizes` the width of a weight that is applied to `result`.
void FitToWeights(const Value& result, Sizes& sizes) {
  for (const Use& use : result.uses()) {
    const Node& user = use.user();
    if (user.is_return() || user.num_operands() < 2 || use.index() > 1 || sizes.empty()) continue;
    const Value* other = user.operand(1 - use.index());
    const Tensor* weight = other ? other->constant() : nullptr;
    if (!weight || weight->rank() == 0) continue;
    const std::string_view op = user.op().name();
    if (op == "MatMul" && use.index() == 0) {
      sizes.back() = weight->size(std::max(weight->rank() - 2, 0));
    } else if (op == "Conv" && use.index() == 0 && weight->rank() == std::ssize(sizes) && weight->rank() > 2) {
      const Attributes attributes = user.op().attributes();
      const auto* groups = std::get_if<int64_t>(FindAttribute(attributes, "group"));
      sizes[1] = weight->size(1) * (groups ? *groups : 1);
    } else if (user.op().Has(kElementwise) || op.ends_with("LayerNormalization")) {
      for (int back = 1; back <= std::min<int64_t>(weight->rank(), std::ssize(sizes)); ++back) {
        if (weight->size(-back) != 1) sizes[sizes.size() - back] = weight->size(-back);
      }
    }
  }
}

Sizes GuessSizes(const Value& result, const Type& inferred, const Type& declared, const Sizes& like,
                 const std::map<std::string, int64_t>& labels) {
  Sizes sizes = like;
  if (inferred.shape) sizes.resize(inferred.rank(), 1);
  FitToWeights(result, sizes);
  for (const Type* type : {&declared, &inferred}) {
    if (!type->shape || type->rank() != std::ssize(sizes)) continue;
    for (int axis = 0; axis < type->rank(); ++axis) {
      const Dim& dim = type->dim(axis);
      if (const auto found = labels.find(dim.ToString()); found != labels.end()) sizes[axis] = found->second;
      if (dim.is_static()) sizes[axis] = dim.value();
    }
  }
  return sizes;
}

}  // namespace

bool Draws(const Node& node, absl::Span<const Datum> operands) {
  if (!node.Is<ops::Dropout>()) return node.op().Has(kNondeterministic) && node.num_bodies() == 0;
  const Tensor* training = operands.size() > 2 ? std::get_if<Tensor>(&operands[2]) : nullptr;
  return training && training->UniformValue() != 0;
}

absl::StatusOr<std::vector<Datum>> Draw(const Node& node, absl::Span<const Datum> operands, int seed) {
  Attributes attributes = node.op().attributes();
  if (node.Is<ops::Opaque>() || !node.op().domain().empty() || FindAttribute(attributes, "seed")) {
    return Evaluate(node, operands);
  }
  Attribute& attribute = attributes.emplace_back("seed");
  if (node.Is<ops::Dropout>()) {
    attribute.value.emplace<int64_t>(seed);
  } else {
    attribute.value.emplace<float>(static_cast<float>(seed));
  }
  ABSL_ASSIGN_OR_RETURN(Operator op, Operator::FromAttributes(node.op().def(), attributes));
  Graph graph;
  ABSL_ASSIGN_OR_RETURN(const Node* seeded, graph.Insert({.op = std::move(op),
                                                          .operands = OperandsIn(graph, node, operands),
                                                          .num_results = node.num_results(),
                                                          .origin = node.origin()}));
  return Evaluate(*seeded, operands);
}

absl::StatusOr<std::vector<Datum>> MakeUpResults(const Node& node, absl::Span<const Datum> operands,
                                                 const std::map<std::string, int64_t>& labels, int seed) {
  Graph graph;
  Builder builder(graph);
  const Values inferred = builder.Copy(node, OperandsIn(graph, node, operands));
  ABSL_RETURN_IF_ERROR(builder.status());
  const Tensor* first = operands.empty() ? nullptr : std::get_if<Tensor>(operands.data());
  const auto* opaque = node.As<ops::Opaque>();

  // Results are made up as the inputs of a model are.
  Model holder;
  for (int i = 0; i < node.num_results(); ++i) {
    const Type& type = inferred[i]->type();
    const Type declared = opaque && i < std::ssize(opaque->declared_results) ? opaque->declared_results[i] : Type{};
    const DType dtype = type.dtype != DType::kUndefined ? type.dtype : (first ? first->dtype() : DType::kFloat32);
    const Sizes sizes = GuessSizes(*node.result(i), type, declared, first ? first->sizes() : Sizes{}, labels);
    holder.graph->AddInput(absl::StrCat("result ", i), {dtype, ToDims(sizes)});
  }
  absl::StatusOr<std::vector<Datum>> results = SampleInputs(holder, {.seed = static_cast<uint64_t>(seed) << 32U});
  if (!results.ok()) return WithContext(node.Describe(), results.status());
  for (int i = 0; i < node.num_results(); ++i) {
    const Container container = inferred[i]->type().container;
    if (container != Container::kSequence && container != Container::kOptionalSequence) continue;
    const Tensor tensor = std::get<Tensor>((*results)[i]);
    (*results)[i] = Sequence{tensor.dtype(), {tensor}};
  }
  return results;
}

}  // namespace graphopt
