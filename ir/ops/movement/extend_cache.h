// A decoder's cache, whose entries may each have another length.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// For each batch entry: the past up to its start, then what is new, then zeros.
//
// Operands: the past and what is new, both [batch, heads, length, size]; the starts, int64 [batch]; any vector. The
// result is as long as the longer of the past and that vector. So the caches of all layers share one symbol.
struct ExtendCache {
  static constexpr OpInfo kInfo{"ExtendCache", 4, 0, "graphopt"};
  static constexpr int64_t kAxis = 2;

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  absl::StatusOr<Values> Decompose(const Node& node, Builder& b) const;

  // Writes all of `present`.
  static absl::Status Fill(const Tensor& past, const Tensor& recent, absl::Span<const int64_t> starts, Tensor& present);
};

}  // namespace graphopt::ops
