// What one node asks for, estimated before any of it is done, and the limits that it is held to.
#pragma once

#include <string_view>

#include "graphopt/ir/graph.h"
#include "graphopt/ir/limits.h"
#include "graphopt/ir/op_context.h"

namespace graphopt {

// As the op's Cost counts them. Unknown where a size is.
Dim MultiplyAdds(const Node& node);

struct Work {
  // The size of the node's results.
  double bytes = 0;
  // Each is about one operation on one element.
  double steps = 0;
};

// `c` holds the operands and the inferred results. Sizes that are not static count as 1. Fails if the op's Cost
// refuses.
absl::StatusOr<Work> EstimateWork(const Operator& op, InferContext& c);

// What `limits` give, or else the memory of the machine or of its container.
int64_t MemoryLimit(const ModelLimits& limits);

// `what` is the subject of the message.
absl::Status CheckMemory(std::string_view what, double bytes, const ModelLimits& limits);

// One node may take `steps_per_trip` for each trip that a loop may make, and never less than by default.
absl::Status CheckSteps(double steps, double steps_per_trip, const ModelLimits& limits);

// While this lives, it limits the nodes that the interpreter runs on this thread, those of bodies and decompositions
// included. Limits nest, and where there is none, the default ModelLimits hold.
class WorkLimit {
 public:
  // For each node on its own. `limits` must outlive this.
  explicit WorkLimit(const ModelLimits& limits);
  // The bytes for each node, and the steps for all together.
  explicit WorkLimit(Work allowance);
  ~WorkLimit();
  WorkLimit(const WorkLimit&) = delete;
  WorkLimit& operator=(const WorkLimit&) = delete;

  // The innermost that hold.
  static const ModelLimits& limits();
  // Whether the innermost is an allowance, which only folding is given.
  static bool is_folding();
  static absl::Status Spend(const Work& work);

 private:
  WorkLimit* outer_;
  const ModelLimits* limits_ = nullptr;
  Work left_;
};

}  // namespace graphopt
