// The words in which a backend says which nodes a kernel takes.
#pragma once

#include "graphopt/ir/graph.h"

namespace graphopt {

inline absl::Status Always(const Node& /*node*/) { return absl::OkStatus(); }

// Fails unless operand 0 and result 0 are float32.
inline absl::Status NeedsFloat(const Node& node) {
  for (const Value* value : {node.operand(0), node.result()}) {
    const DType dtype = value->type().dtype;
    if (dtype != DType::kFloat32) return Unsupported("there is no kernel for ", Name(dtype));
  }
  return absl::OkStatus();
}

// Fails if a result other than the first is used.
inline absl::Status NeedsOneResult(const Node& node) {
  for (int i = 1; i < node.num_results(); ++i) {
    if (node.result(i)->num_uses() > 0) return Unsupported("its result ", i, " is used");
  }
  return absl::OkStatus();
}

}  // namespace graphopt
