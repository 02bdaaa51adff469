// The words in which a backend says which nodes a kernel takes.
#pragma once

#include "graphopt/ir/op_registry.h"
#include "graphopt/ir/ops/convolution.h"
#include "graphopt/ir/ops/training.h"
#include "graphopt/lowering/layouts.h"

namespace graphopt {

// For one of ONNX's ops, also if its struct is private.
inline OpId OpNamed(std::string_view name) { return OpRegistry::Builtin().Find("", name).at(0)->id; }

inline absl::Status Always(const Node& /*node*/) { return absl::OkStatus(); }

// Fails unless operand 0 and result 0 are float32.
inline absl::Status NeedsFloat(const Node& node) {
  for (const Value* value : {node.operand(0), node.result()}) {
    const DType dtype = value->type().dtype;
    if (dtype != DType::kFloat32) return Unsupported("there is no kernel for ", Name(dtype));
  }
  return absl::OkStatus();
}

inline absl::Status GivesFloats(const Node& node) {
  const DType dtype = node.result()->type().dtype;
  return dtype == DType::kFloat32 ? absl::OkStatus() : Unsupported("there is no kernel for ", Name(dtype));
}

// For a kernel that cannot be chosen before them. Its node then gets a plan of its own for each size.
inline absl::Status NeedsKnownSizes(const Node& node) {
  return HasKnownSizes(node) ? absl::OkStatus() : Unsupported("its sizes are not known");
}

// For a convolution or one of its gradients, in float32.
inline absl::Status IsPlainConvolution(const Node& node) {
  if (node.result()->type().rank() > 5) return Unsupported("it has more than three spatial axes");
  const auto* conv = node.As<ops::Conv>();
  for (int axis = 0; conv && conv->window.pads_to_same() && axis < conv->window.rank(); ++axis) {
    // Such a window crops the image, by as much as its size decides.
    if (conv->window.strides[axis] > conv->window.extent(axis) + 1) ABSL_RETURN_IF_ERROR(NeedsKnownSizes(node));
  }
  if (node.Is<ops::ConvWeightGrad>() || !node.operand(1)->type().is_static())
    ABSL_RETURN_IF_ERROR(NeedsKnownSizes(node));
  return NeedsFloat(node);
}

// Fails if a result other than the first is used.
inline absl::Status NeedsOneResult(const Node& node) {
  for (int i = 1; i < node.num_results(); ++i) {
    if (node.result(i)->num_uses() > 0) return Unsupported("its result ", i, " is used");
  }
  return absl::OkStatus();
}

}  // namespace graphopt
