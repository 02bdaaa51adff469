// Kernels find their elements through slice sizes and other strides, which they read from the device's memory. Those
// follow from static shapes, so the backend's last pass folds them into the nodes: they are uploaded once, with the
// weights, and not on every call.
//
// That repeats what the types say. Nothing that could change a shape or a layout comes after the pass, and Verify
// catches whatever does.
#pragma once

#include <optional>

#include "backends/opencl/codegen/kernel_builder.h"
#include "graphopt/passes/pass.h"

namespace graphopt::opencl {

// A ReduceSum. After its data come its tables as constant operands, which start with the slice sizes of the input and
// of the output.
struct OclBatchedReduceAdd {
  static constexpr OpInfo kInfo{"OclBatchedReduceAdd", 1, 0, "graphopt"};
  Sizes axes;
  bool keepdims = true;

  void Fields(FieldVisitor& f) { f("axes", axes), f("keepdims", keepdims); }
  absl::Status Infer(InferContext& c) const;
  // Computes the tables again from the current shapes, and compares.
  absl::Status Verify(const Node& node) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// The choice of kernel for any other node that has tables: a broadcast, a transposing copy, a slice, a pad.
struct OclStrided {
  static constexpr OpInfo kInfo{.name = "OclStrided", .domain = "opencl"};
  Tables tables;

  void Fields(FieldVisitor& f) {
    for (Table& table : tables) f(table.name, table.values);
  }
  absl::Status Verify(const Node& node) const;
};

// The verified tables that the pass has folded into `node`, if it has.
absl::StatusOr<std::optional<std::vector<Tensor>>> FoldedTables(const Node& node);

Pass FoldSliceSizesPass();

}  // namespace graphopt::opencl
