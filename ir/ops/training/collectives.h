// The ops by which ranks exchange floats. Each has a result for each operand. The ranks are no attribute, so a node
// that was read from a dump is on its own, and gives its operands.
#pragma once

#include <memory>

#include "graphopt/ir/operator.h"
#include "graphopt/ir/ranks.h"

namespace graphopt::ops {

// The sums of its operands over all ranks.
struct AllReduce {
  static constexpr OpInfo kInfo{"AllReduce", 1, kNondeterministic, "graphopt"};
  std::shared_ptr<Ranks> ranks;

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

// The same in two halves, between which a plan runs its other steps. Only the second may read the first's results.
struct StartAllReduce {
  static constexpr OpInfo kInfo{"StartAllReduce", 1, kNondeterministic, "graphopt"};
  std::shared_ptr<Ranks> ranks;

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

struct AwaitAllReduce {
  static constexpr OpInfo kInfo{"AwaitAllReduce", 1, kNondeterministic, "graphopt"};
  std::shared_ptr<Ranks> ranks;

  absl::Status Infer(InferContext& c) const;
  absl::Status Evaluate(EvalContext& c) const;
};

}  // namespace graphopt::ops
