#include "backends/onednn/kernels.h"

#include <algorithm>

#include "ir/ops/axes.h"
#include "lowering/layouts.h"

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

NodeLayouts LikeFirstOperand(const Node& node) {
  const Layout& layout = node.operand(0)->layout();
  return {{layout}, std::vector<Layout>(node.num_results(), layout)};
}

NodeLayouts ChannelsLastLayouts(const Node& node) {
  const Layout layout = ChannelsLast(node.operand(0)->type().rank());
  return {{layout}, {layout}};
}

Folded FoldAround(const Value* value, const Sizes& axes) {
  const Sizes sizes = SizesOf(value);
  Folded folded;
  bool passed = false;
  for (const int64_t axis : AxisOrder(*value)) {
    // Where an axis of size 1 lies says nothing.
    if (sizes[axis] == 1) continue;
    passed |= Contains(axes, axis);
    (Contains(axes, axis) ? folded.middle : (passed ? folded.inner : folded.outer)) *= sizes[axis];
  }
  return folded;
}

}  // namespace graphopt::onednn
