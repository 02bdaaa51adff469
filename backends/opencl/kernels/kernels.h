// What each file of kernels in this backend provides.
#pragma once

#include <string_view>
#include <vector>

#include "backends/kernel_table.h"
#include "backends/opencl/codegen/kernel_builder.h"
#include "backends/support.h"
#include "lowering/layout/op_layouts.h"

namespace graphopt::opencl {

// How some ops are run. No tensor has 2^31 elements, so kernels index with `int`, and none is empty.
struct KernelRow {
  std::vector<OpId> ops;
  absl::Status (*supports)(const Node&);
  // Null for row-major throughout.
  NodeLayouts (*layouts)(const Node&);
  // Null for an op that a selection pass always replaces. If it launches nothing, the node is a view of operand 0.
  void (*compile)(const Node&, KernelBuilder&);
  // The sizes and strides that the kernel reads from memory, for a node that has its layouts. The last pass folds them
  // into the node; see slice_sizes.h.
  Tables (*tables)(const Node&) = nullptr;
  // Whether it copes with empty tensors after all. Their buffers are null.
  bool takes_empty = false;
  // If set, the row is for the nodes on which this kernel is chosen.
  std::optional<OpId> kernel;
};

using KernelFamily = std::vector<KernelRow>;

const KernelTable<KernelRow>& Kernels();
// OK, or the reason why not.
absl::Status HasKernel(const Node& node);

// Fails unless all operands and results are float32.
absl::Status NeedsOnlyFloats(const Node& node);
// Fails unless BitsType has a type for result 0.
absl::Status NeedsBitsType(const Node& node);

// The unsigned OpenCL type in which elements of `dtype` are moved; empty if none is as wide.
std::string_view BitsType(DType dtype);

}  // namespace graphopt::opencl
