// Kernels find their elements through slice sizes and other strides, which they read from the device's memory. Those
// follow from static shapes, so the backend's last pass makes them constant operands: they are uploaded once, with the
// weights, and not on every call.
//
// That repeats what the types say. Nothing that could change a shape or a layout comes after the pass, and Verify
// catches whatever does.
#pragma once

#include "graphopt/lowering/backend.h"

namespace graphopt::opencl {

// A node of `op`, with its Lowering::tables as further operands.
struct WithTables {
  Operator op = Reorder{};
  int64_t num_tables = 0;

  void Fields(FieldVisitor& f);
  absl::Status Infer(InferContext& c) const;
  // Computes the tables again from the current shapes, and compares.
  absl::Status Verify(const Node& node) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;

  // A graph of the one node that `node` stands for, on values of the same types and layouts.
  absl::StatusOr<std::unique_ptr<Graph>> Original(const Node& node) const;
};

// A ReduceSum. Its tables start with the slice sizes of the input and of the output.
struct OclBatchedReduceAdd : WithTables {
  static constexpr OpInfo kInfo{"OclBatchedReduceAdd", 1, 0, "graphopt"};
};

// A Cluster that broadcasts.
struct OclCluster : WithTables {
  static constexpr OpInfo kInfo{"OclCluster", 0, 0, "graphopt", {"body"}};
};

// Any other op: a broadcast, a transposing copy, a slice, a pad.
struct OclStrided : WithTables {
  static constexpr OpInfo kInfo{"OclStrided", 0, 0, "graphopt"};
};

// Null unless the node is of one of those three.
const WithTables* AsWithTables(const Node& node);

Pass FoldSliceSizesPass();

}  // namespace graphopt::opencl
