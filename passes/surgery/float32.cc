// Conversion from float16 and bfloat16 to float32. Most ops follow their operands, so only the places where those enter
// change: inputs, constants and attributes that name a type.
#include <algorithm>

#include "graphopt/ir/ops/cast.h"
#include "graphopt/passes/surgery.h"
#include "ir/onnx/opsets/unknown_ops.h"
#include "ir/support/hash_map.h"
#include "passes/surgery/operation.h"

namespace graphopt {
namespace {

bool IsHalf(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBfloat16; }
bool IsHalf(const Value* value) { return value && IsHalf(value->type().dtype); }

bool KeepsItsTypes(const Node& node) { return IsUnknown(node.op()) || node.op().name() == "BitCast"; }

Type Widened(Type type) {
  if (IsHalf(type.dtype)) type.dtype = DType::kFloat32;
  return type;
}

class Widener {
 public:
  explicit Widener(const Graph& graph) {
    Walk(graph, [&](const Node& node) {
      for (int i = 0; KeepsItsTypes(node) && i < std::ssize(node.operands_and_captures()); ++i) {
        const Value* operand = node.operands_and_captures()[i];
        if (IsHalf(operand)) half_operands_[{node.id(), i}] = operand->type().dtype;
      }
    });
  }

  void Widen(Tensor& tensor) {
    if (!IsHalf(tensor.dtype())) return;
    auto& [half, wide] = weights_[tensor.identity()];
    if (half.dtype() == DType::kUndefined) {
      half = tensor;
      wide = Tensor::FromDoubles(DType::kFloat32, tensor.sizes(), tensor.ToDoubles());
    }
    tensor = wide.Reshaped(tensor.sizes());
  }

  absl::Status Run(Graph& graph) {
    for (const Value* input : graph.inputs()) graph.SetInputType(input->index(), Widened(input->type()));
    for (Node& node : graph.nodes()) {
      Builder builder(graph, &node);
      ABSL_ASSIGN_OR_RETURN(const Values results,
                            KeepsItsTypes(node) ? BetweenCasts(node, builder) : Rebuild(graph, node, builder));
      ABSL_RETURN_IF_ERROR(builder.status());
      ReplaceNode(graph, node, results);
    }
    return absl::OkStatus();
  }

 private:
  Values BetweenCasts(const Node& node, Builder& builder) const {
    Values operands(node.operands_and_captures().begin(), node.operands_and_captures().end());
    for (int i = 0; i < std::ssize(operands); ++i) {
      const auto found = half_operands_.find({node.id(), i});
      if (found != half_operands_.end()) operands[i] = builder.Add(ops::Cast{found->second}, operands[i]);
    }
    Values results = builder.Copy(node, operands);
    for (Value*& result : results) {
      if (IsHalf(result)) result = builder.Add(ops::Cast{DType::kFloat32}, result);
    }
    return results;
  }

  absl::StatusOr<Values> Rebuild(Graph& graph, Node& node, Builder& builder) {
    for (int i = 0; i < node.num_bodies(); ++i) ABSL_RETURN_IF_ERROR(Run(graph.mutable_body(node, i)));
    Attributes attributes = node.op().attributes();
    std::ranges::for_each(attributes, [&](Attribute& attribute) { Widen(attribute); });
    if (const auto* opaque = node.As<ops::Opaque>()) {
      ops::Opaque op = *opaque;
      op.attributes = std::move(attributes);
      std::ranges::transform(op.declared_results, op.declared_results.begin(), Widened);
      return CopyAs(op, node, builder);
    }
    if (attributes == node.op().attributes()) return CopyAs(node.op(), node, builder);
    ABSL_ASSIGN_OR_RETURN(const Operator op, Operator::FromAttributes(node.op().def(), attributes));
    return CopyAs(op, node, builder);
  }

  void Widen(Attribute& attribute) {
    constexpr std::string_view kTypeNames[] = {"to",        "dtype",      "output_dtype",     "output_datatype",
                                               "precision", "stash_type", "softmax_precision"};
    if (auto* tensor = std::get_if<Tensor>(&attribute.value)) Widen(*tensor);
    auto* number = std::get_if<int64_t>(&attribute.value);
    if (number && IsHalf(DTypeFromNumber(*number).value_or(DType::kUndefined)) &&
        std::ranges::count(kTypeNames, attribute.name) > 0) {
      *number = static_cast<int>(DType::kFloat32);
    }
  }

  // The ids of nodes that keep their types, each with the position of a narrow operand, and its type.
  HashMap<std::pair<uint64_t, int>, DType> half_operands_;
  // Shared weights stay shared. The narrow one is held so that its identity is not used again.
  HashMap<const void*, std::pair<Tensor, Tensor>> weights_;
};

}  // namespace

absl::Status ConvertToFloat32(Model& model) {
  return Operate(model, [](Model& copy) {
    Widener widener(*copy.graph);
    for (auto& [name, tensor] : copy.defaults) widener.Widen(tensor);
    return widener.Run(*copy.graph);
  });
}

}  // namespace graphopt
