#include "lowering/layout/loops.h"

#include "graphopt/lowering/layouts.h"

namespace graphopt {

Loops MergeLoops(const Sizes& order, const Sizes& sizes, const std::vector<Sizes>& strides) {
  Loops loops{{}, std::vector<Sizes>(strides.size())};
  for (const int64_t axis : order) {
    if (sizes[axis] == 1) continue;
    bool continues = !loops.counts.empty();
    for (size_t i = 0; continues && i < strides.size(); ++i) {
      continues = loops.strides[i].back() == strides[i][axis] * sizes[axis];
    }
    if (!continues) loops.counts.push_back(1);
    loops.counts.back() *= sizes[axis];
    for (size_t i = 0; i < strides.size(); ++i) {
      loops.strides[i].resize(loops.counts.size());
      loops.strides[i].back() = strides[i][axis];
    }
  }
  return loops;
}

Loops ElementwiseLoops(const Node& node, const std::vector<bool>& is_read) {
  const Sizes sizes = SizesOf(node.result());
  std::vector<Sizes> strides(node.num_operands(), Sizes(sizes.size()));
  for (int i = 0; i < node.num_operands(); ++i) {
    if (!is_read[i]) continue;
    const Sizes own = Strides(*node.operand(i));
    for (int64_t axis = -std::ssize(own); axis < 0; ++axis) {
      if (node.operand(i)->type().dim(axis) != 1) strides[i].end()[axis] = own.end()[axis];
    }
  }
  const Loops loops = MergeLoops(AxisOrder(*node.result()), sizes, strides);
  return loops.counts.empty() ? Loops{{1}, std::vector<Sizes>(strides.size(), Sizes{1})} : loops;
}

}  // namespace graphopt
