#include "backends/onednn/kernels.h"

namespace graphopt::onednn {

absl::Status NeedsFloat(const Node& node) {
  for (const Value* value : {node.operand(0), node.result()}) {
    if (value->type().dtype != DType::kFloat32)
      return Unsupported("there is no kernel for ", Name(value->type().dtype));
  }
  return absl::OkStatus();
}

absl::Status NeedsOneResult(const Node& node) {
  for (int i = 1; i < node.num_results(); ++i) {
    if (node.result(i)->num_uses() > 0) return Unsupported("its result ", i, " is used");
  }
  return absl::OkStatus();
}

}  // namespace graphopt::onednn
