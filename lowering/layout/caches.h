// Finds the caches of a decoder: inputs that come back as outputs with new keys or values. A symbolic plan runs the
// ops here itself, and copies only what is new where it can.
#pragma once

#include "ir/ops/movement/tensor_scatter.h"
#include "lowering/layout/strides.h"

namespace graphopt {

// A Concat of an input and what is new, whose result is an output. The result's strides may be those of a tensor that
// is longer along `axis`. With two more operands, it is an ExtendCache.
struct Append {
  static constexpr OpInfo kInfo{"Append", 2, 0, "graphopt"};
  static constexpr int kStarts = 2;
  int64_t axis = 0;

  void Fields(FieldVisitor& f) { f("axis", axis); }
  absl::Status Infer(InferContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

// The same for a TensorScatter.
struct Amend {
  static constexpr OpInfo kInfo{"Amend", 2, 0, "graphopt"};
  ops::TensorScatter scatter;

  void Fields(FieldVisitor& f) { scatter.Fields(f); }
  absl::Status Infer(InferContext& c) const { return scatter.Infer(c); }
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;
};

inline constexpr std::string_view kCachesInPlace = "caches-in-place";

// For Backend::Stage::kSymbolic. An Attention that joins past and new keys itself becomes two Concats and one that
// does not. If it is causal, that has key counts.
Pass SplitAttentionCachesPass();

// For the end of Backend::Stage::kSelection, in the host's memory.
Pass CachesInPlacePass(const TakesPartOf& takes_part);

}  // namespace graphopt
