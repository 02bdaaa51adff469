// Conversion to float16. Each node that can is rebuilt between Casts, and a Cast to float16 of a Cast from it is never
// made, so Casts are left only around what stays float32.
#include <algorithm>
#include <cmath>

#include "graphopt/ir/onnx.h"
#include "graphopt/ir/ops/cast.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/passes/surgery.h"
#include "ir/hash_map.h"
#include "ir/onnx/conformance.h"
#include "passes/folding.h"
#include "passes/surgery/operation.h"

namespace graphopt {
namespace {

// From these magnitudes on, float16 rounds to infinity and to something other than zero.
constexpr float kOverflow = 65520;
constexpr float kUnderflow = 3e-8F;

bool IsFloat32(const Value* value) {
  return value && value->type().is_tensor() && value->type().dtype == DType::kFloat32;
}

// A weight may lose its tiniest elements, but an epsilon must not become zero.
bool FitsFloat16(const Tensor& tensor) {
  if (tensor.dtype() != DType::kFloat32) return true;
  float largest = 0;
  for (const float element : tensor.values<float>()) {
    if (std::isfinite(element)) largest = std::max(largest, std::abs(element));
  }
  return largest < kOverflow && (largest >= kUnderflow || largest <= 0);
}

// Whether the operand says where to sample, rather than holding data.
bool IsCoordinate(const Node& node, int operand) {
  return operand > 0 && (node.op().name() == "Resize" || node.op().name() == "Upsample");
}

bool Quantizes(const Node* node) { return node && node->op().Has(kQuantizes); }

class Converter {
 public:
  explicit Converter(int opset) : opset_(opset) {}

  // The inputs and outputs of a body stay float32, like those of the model.
  absl::Status Run(Graph& graph) {
    for (const Value* input : graph.inputs()) {
      if (sizes_.contains(input->captured())) sizes_.insert(input);
      if (out_of_range_.contains(input->captured())) out_of_range_.insert(input);
    }
    for (Node& node : graph.nodes()) {
      for (int i = 0; i < node.num_bodies(); ++i) ABSL_RETURN_IF_ERROR(Run(graph.mutable_body(node, i)));
      const bool needs_range = TrackRange(node);
      const bool computes_sizes = TrackSizes(node);
      if (!needs_range && !computes_sizes && IsCandidate(node)) ABSL_RETURN_IF_ERROR(Convert(graph, node));
    }
    return absl::OkStatus();
  }

 private:
  // A mask of -3e38 is still that large after it is added to the scores, so the range is needed up to the Softmax.
  bool TrackRange(const Node& node) {
    const auto* constant = node.As<ops::Constant>();
    const auto* filled = node.As<ops::ConstantOfShape>();
    const bool makes = (constant && !FitsFloat16(constant->value)) || (filled && !FitsFloat16(filled->value));
    const bool reads = std::ranges::any_of(node.operands(), [&](const Value* x) { return out_of_range_.contains(x); });
    const bool hands_on = node.op().Has(kReshapes | kMovesFirstOperand | kMovesAllOperands) ||
                          node.Is<ops::Add, ops::Sub, ops::Mul, ops::Neg, ops::Where, ops::Cast, ops::Identity>() ||
                          node.op().name() == "Trilu";
    if (makes || (reads && hands_on)) {
      for (const Value* result : node.results()) {
        if (IsFloat32(result)) out_of_range_.insert(result);
      }
    }
    return makes || reads;
  }

  // Sizes and positions are computed in floats too, and float16 counts only to 2048.
  bool TrackSizes(const Node& node) {
    const auto is_size = [&](const Value* x) { return sizes_.contains(x); };
    const bool derives =
        std::ranges::any_of(node.operands(), is_size) && std::ranges::all_of(node.operands(), [&](const Value* x) {
          return !x || is_size(x) || (x->constant() && x->constant()->rank() <= 1);
        });
    if (derives || node.Is<ops::Shape, ops::Size>()) {
      for (const Value* result : node.results()) sizes_.insert(result);
    }
    return derives;
  }

  bool IsCandidate(const Node& node) const {
    if (!node.op().domain().empty() || !FindSchema(node.op()) || node.num_bodies() > 0 || node.Is<ops::Cast>() ||
        node.op().name() == "BitCast" || node.op().name() == "Range" || Quantizes(&node) ||
        !std::ranges::any_of(node.operands(), IsFloat32)) {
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

  absl::StatusOr<Value*> Narrow(Graph& graph, Value* value, Node& before) {
    if (const auto found = narrow_.find(value); found != narrow_.end()) return found->second;
    Builder b(graph, &before);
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
    Values operands(node.operands().begin(), node.operands().end());
    for (int i = 0; i < node.num_operands(); ++i) {
      if (!IsFloat32(operands[i]) || IsCoordinate(node, i)) continue;
      ABSL_ASSIGN_OR_RETURN(operands[i], Narrow(graph, operands[i], node));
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
      if (sizes_.contains(old)) sizes_.insert(result);
      graph.ReplaceAllUses(old, result);
    }
    return b.status();
  }

  int opset_;
  // For a float32 value, the same in float16.
  HashMap<const Value*, Value*> narrow_;
  // The same for a tensor's elements, which several graphs may read.
  HashMap<const void*, Tensor> weights_;
  HashSet<const Value*> out_of_range_;
  HashSet<const Value*> sizes_;
};

}  // namespace

absl::Status ConvertToFloat16(Model& model) {
  return Operate(model, [](Model& copy) -> absl::Status {
    ABSL_RETURN_IF_ERROR(Converter(copy.opset).Run(*copy.graph));
    return RemoveUnusedNodes(copy);
  });
}

}  // namespace graphopt
