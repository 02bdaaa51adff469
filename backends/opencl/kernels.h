// What each file of kernels in this backend provides.
#pragma once

#include <string_view>
#include <vector>

#include "backends/opencl/kernel_builder.h"
#include "graphopt/lowering/backend.h"

namespace graphopt::opencl {

// How some ops are run. No tensor has 2^31 elements, so kernels index with `int`, and none is empty.
struct Lowering {
  std::vector<const OpDef*> ops;
  absl::Status (*supports)(const Node&);
  // Null for row-major throughout.
  NodeLayouts (*layouts)(const Node&);
  // Null for an op that a selection pass always replaces. If it launches nothing, the node is a view of operand 0.
  void (*compile)(const Node&, KernelBuilder&);
  // The sizes and strides that the kernel reads from memory, for a node that has its layouts. The last pass makes them
  // constant operands; see slice_sizes.h.
  Tables (*tables)(const Node&) = nullptr;
  // Whether it copes with empty tensors after all. Their buffers are null.
  bool takes_empty = false;
};

template <OpStruct... T>
std::vector<const OpDef*> Ops() {
  return {&kOpDef<T>...};
}

// For one of ONNX's ops, also if its struct is private.
const OpDef* OpNamed(std::string_view name);

using Lowerings = std::vector<Lowering>;

// Null if there is none.
const Lowering* FindLowering(const Node& node);
// OK, or the reason why not.
absl::Status HasKernel(const Node& node);

// For Lowering::supports.
inline absl::Status Always(const Node& /*node*/) { return absl::OkStatus(); }
// Fails unless operand 0 and result 0 are float32.
absl::Status NeedsFloat(const Node& node);
// Fails unless all operands and results are.
absl::Status NeedsOnlyFloats(const Node& node);
// Fails unless BitsType has a type for result 0.
absl::Status NeedsBitsType(const Node& node);

// The unsigned OpenCL type in which elements of `dtype` are moved; empty if none is as wide.
std::string_view BitsType(DType dtype);

}  // namespace graphopt::opencl
