// TensorScatter, for the kernels of backends too.
#pragma once

#include "graphopt/ir/operator.h"

namespace graphopt::ops {

// Operands: cache, update, [where along `axis` each batch entry's update starts].
struct TensorScatter {
  static constexpr OpInfo kInfo{"TensorScatter", 2};
  enum class Mode : uint8_t { kLinear, kCircular };
  // `count` adjacent elements of the update, and where they go in the cache.
  struct Move {
    int64_t from;
    int64_t to;
    int64_t count;
  };

  int64_t axis = -2;
  Mode mode = Mode::kLinear;

  void Fields(FieldVisitor& f) { f("axis", axis), f.Enum("mode", mode, {"linear", "circular"}); }
  void Normalize(const InferContext& c);
  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
  // For tensors of these sizes. Without `starts`, all are 0.
  absl::StatusOr<std::vector<Move>> Moves(const Sizes& cache, const Sizes& update,
                                          absl::Span<const int64_t> starts) const;
};

}  // namespace graphopt::ops
