// Attention on parts of wider tensors, such as the one product that gives queries, keys and values.
#pragma once

#include "graphopt/ir/ops/attention.h"
#include "graphopt/passes/rule.h"

namespace graphopt::onednn {

// The operands are those of an Attention with three axes that this backend has a kernel for, but of each of the first
// three it reads only some columns.
struct SlicedAttention {
  static constexpr OpInfo kInfo{"SlicedAttention", 3, 0, "graphopt"};
  ops::Attention attention;
  Sizes starts;
  Sizes widths;

  void Fields(FieldVisitor& f) { attention.Fields(f), f("starts", starts), f("widths", widths); }
  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

Rule FuseSplitIntoAttention();

}  // namespace graphopt::onednn
