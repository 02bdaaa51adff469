// Conversion to float16. Each node that can is rebuilt between Casts, and a Cast to float16 of a Cast from it is never
// made, so Casts are left only around what stays float32.
#include <algorithm>
#include <cmath>

#include "graphopt/ir/ops/cast.h"
#include "graphopt/passes/surgery.h"
#include "ir/onnx/opsets/conformance.h"
#include "ir/onnx/opsets/unknown_ops.h"
#include "ir/support/hash_map.h"
#include "passes/rewrite/folding.h"
#include "passes/surgery/float32_nodes.h"
#include "passes/surgery/operation.h"

namespace graphopt {
namespace {

// From this magnitude on, float16 rounds to infinity.
constexpr double kOverflow = 65520;

bool IsFloat32(const Value* value) {
  return value && value->type().is_tensor() && value->type().dtype == DType::kFloat32;
}

bool Quantizes(const Node* node) { return node && node->op().Has(kQuantizes); }

// Makes the float32 inputs float16, each with a Cast for its readers.
absl::Status NarrowInputs(Model& model) {
  Graph& graph = *model.graph;
  for (Value* input : graph.inputs()) {
    if (!IsFloat32(input)) continue;
    if (const auto found = model.defaults.find(input->name()); found != model.defaults.end()) {
      const std::vector<double> elements = found->second.ToDoubles();
      if (std::ranges::any_of(elements, [](double x) { return std::isfinite(x) && std::abs(x) >= kOverflow; })) {
        return Invalid("the default of input ", Quoted(input->name()), " is too large for float16; freeze it first");
      }
      found->second = Tensor::FromDoubles(DType::kFloat16, found->second.sizes(), elements);
    }
    ABSL_RETURN_IF_ERROR(RetypeInput(graph, input, DType::kFloat16));
  }
  return absl::OkStatus();
}

class Converter {
 public:
  Converter(int opset, HashSet<const Node*> kept) : opset_(opset), kept_(std::move(kept)) {}

  // The inputs and outputs of a body stay float32.
  absl::Status Run(Graph& graph) {
    for (Node& node : graph.nodes()) {
      for (int i = 0; i < node.num_bodies() && !IsUnknown(node.op()); ++i)
        ABSL_RETURN_IF_ERROR(Run(graph.mutable_body(node, i)));
      if (!kept_.contains(&node) && IsCandidate(node)) ABSL_RETURN_IF_ERROR(Convert(graph, node));
    }
    return absl::OkStatus();
  }

  absl::Status NarrowOutputs(Graph& graph) {
    Values outputs(graph.outputs().begin(), graph.outputs().end());
    for (Value*& output : outputs) {
      if (!IsFloat32(output)) continue;
      ABSL_ASSIGN_OR_RETURN(output, Narrow(graph, output, nullptr));
    }
    graph.SetOutputs(std::move(outputs), graph.output_names());
    return absl::OkStatus();
  }

 private:
  bool IsCandidate(const Node& node) const {
    if (!node.op().domain().empty() || !FindSchema(node.op()) || node.num_bodies() > 0 || node.Is<ops::Cast>() ||
        node.op().name() == "BitCast" || !std::ranges::any_of(node.operands(), IsFloat32)) {
      return false;
    }
    const bool gives_floats = std::ranges::any_of(node.results(), IsFloat32);
    return std::ranges::all_of(node.results(), [](const Value* x) { return x->type().is_tensor(); }) &&
           std::ranges::all_of(node.operands(), [&](const Value* x) {
             if (!x) return true;
             // A comparison or a Shape is not worth a Cast of its own.
             const bool is_at_hand = gives_floats || !IsFloat32(x) || x->constant() || narrow_.contains(x);
             return x->type().is_tensor() && !Quantizes(x->producer()) && is_at_hand;
           });
  }

  absl::StatusOr<Value*> Narrow(Graph& graph, Value* value, Node* before) {
    if (const auto found = narrow_.find(value); found != narrow_.end()) return found->second;
    Builder b(graph, before);
    Value* source = value->ProducedBy<ops::Cast>() ? value->producer()->operand(0) : value;
    if (source->type().dtype == DType::kFloat16) return narrow_[value] = source;
    Value* narrow = b.Add(ops::Cast{DType::kFloat16}, source);
    if (const Tensor* constant = value->constant()) {
      Tensor& rounded = weights_[constant->identity()];
      if (rounded.dtype() == DType::kUndefined) {
        ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> folded, Fold(*narrow->producer()));
        rounded = folded[0];
      }
      narrow = b.Constant(rounded.Reshaped(constant->sizes()));
      graph.SetName(narrow, value->name());
    }
    return narrow_[value] = narrow;
  }

  // The old node stays, unused, so that no address in the tables is used again.
  absl::Status Convert(Graph& graph, Node& node) {
    Values operands = node.CopyOperands();
    for (int i = 0; i < node.num_operands(); ++i) {
      if (!IsFloat32(operands[i]) || IsCoordinate(node, i)) continue;
      ABSL_ASSIGN_OR_RETURN(operands[i], Narrow(graph, operands[i], &node));
    }
    Builder b(graph, &node);
    Values results = b.Copy(node, operands);
    const auto is_usable = [&](const Value* result) {
      const Value* old = node.result(result->index());
      return result->type().dtype == old->type().dtype || (IsFloat32(old) && result->type().dtype == DType::kFloat16);
    };
    if (!b.status().ok() || !CheckExportable(*b.added().back(), opset_).ok() ||
        !std::ranges::all_of(results, is_usable)) {
      b.Discard();
      return absl::OkStatus();
    }
    for (Value* old : node.results()) {
      Value* result = results[old->index()];
      graph.SetName(result, old->name());
      if (result->type().dtype != old->type().dtype) {
        Value* narrow = std::exchange(result, b.Add(ops::Cast{DType::kFloat32}, result));
        narrow_[result] = narrow;
      }
      graph.ReplaceAllUses(old, result);
    }
    return b.status();
  }

  int opset_;
  HashSet<const Node*> kept_;
  // For a float32 value, the same in float16.
  HashMap<const Value*, Value*> narrow_;
  // The same for a tensor's elements, which several graphs may read.
  HashMap<const void*, Tensor> weights_;
};

}  // namespace

absl::Status ConvertToFloat16(Model& model, const Float16Options& options) {
  return Operate(model, [&](Model& copy) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(HashSet<const Node*> kept, FindFloat32Nodes(*copy.graph, options.keep_float32));
    if (options.float16_io) ABSL_RETURN_IF_ERROR(NarrowInputs(copy));
    Converter converter(copy.opset, std::move(kept));
    ABSL_RETURN_IF_ERROR(converter.Run(*copy.graph));
    if (options.float16_io) ABSL_RETURN_IF_ERROR(converter.NarrowOutputs(*copy.graph));
    return RemoveUnusedNodes(copy);
  });
}

}  // namespace graphopt
