// Kernels find their elements through slice sizes and other strides, which they read from the device's memory. Those
// follow from static shapes, so the backend's last pass folds them into the nodes: they are uploaded once, with the
// weights, and not on every call. Those that depend on a symbolic dim are uploaded when its size changes.
//
// That repeats what the types say. Nothing that could change a shape or a layout comes after the pass, and Verify
// catches whatever does.
#pragma once

#include <optional>

#include "backends/opencl/codegen/kernel_builder.h"
#include "graphopt/passes/pass.h"

namespace graphopt::opencl {

// The tables of a reduction of `x`, which is static, or with `any_batch` static but for its outermost axis.
Tables SliceSizes(const Value& x, const Sizes& axes, bool any_batch);

// A ReduceSum. After its data come its tables as constant operands, which start with the slice sizes of the input and
// of the output.
struct OclBatchedReduceAdd {
  static constexpr OpInfo kInfo{"OclBatchedReduceAdd", 1, 0, "graphopt"};
  Sizes axes;
  bool keepdims = true;
  // The tables hold for any size of the axis that is outermost in memory, which is usually the batch.
  bool any_batch = false;

  void Fields(FieldVisitor& f) { f("axes", axes), f("keepdims", keepdims), f("any_batch", any_batch); }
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

// The choice of kernel for a node whose tables depend on symbolic dims.
struct OclStridedBySize {
  static constexpr OpInfo kInfo{.name = "OclStridedBySize", .domain = "opencl"};
};

// The tables of a static node that stay on the device, verified. There are none without the pass.
absl::StatusOr<std::optional<std::vector<Tensor>>> FoldedTables(const Node& node);

Pass FoldSliceSizesPass();

}  // namespace graphopt::opencl
