#include "passes/surgery/overhang.h"

#include "graphopt/ir/ops/pooling.h"
#include "ir/ops/common/expr.h"

namespace graphopt {
namespace {

int64_t PaddingOf(const ops::Windowing& window, int64_t axis) {
  return window.pads.empty() ? 0 : window.pads[axis] + window.pads[window.rank() + axis];
}

// With a stride of 1, such a window has no place at all.
Sizes OverhangingAxes(const Node& node) {
  const ops::Windowing& window = node.As<ops::AveragePool>()->window;
  const Type& image = node.operand(0)->type();
  Sizes axes;
  for (int64_t axis = 0; image.is_ranked() && axis < std::ssize(window.strides); ++axis) {
    // An empty image is not pooled.
    const Dim length = Dim::Max(image.dim(axis + 2), 1) + PaddingOf(window, axis);
    if (window.strides[axis] > 1 && length.AtLeast(window.kernel_shape[axis]) != Answer::kYes) axes.push_back(axis);
  }
  return axes;
}

}  // namespace

bool AveragesDifferently(const Node& node, int opset) {
  const auto* pool = node.As<ops::AveragePool>();
  return pool && pool->is_before_opset_19 != (opset < 19) && pool->count_include_pad && !pool->ceil_mode &&
         !pool->window.pads_to_same() && node.result()->type().is_ranked() && !OverhangingAxes(node).empty();
}

Value* BuildSameAverage(const Node& node, Builder& b) {
  ops::AveragePool pool = *node.As<ops::AveragePool>();
  const Expr x(b, node.operand(0));
  Expr share;
  for (const int64_t axis : OverhangingAxes(node)) {
    const auto window = static_cast<double>(pool.window.kernel_shape[axis]);
    const Expr length = x.Shape({axis + 2}).CastTo(DType::kFloat32) + static_cast<double>(PaddingOf(pool.window, axis));
    const Expr along = (length / window).Apply(ops::Min{}, 1.0);
    share = share ? share * along : along;
  }
  pool.is_before_opset_19 = !pool.is_before_opset_19;
  const Expr y = x.Apply(pool);
  share = share.CastTo(x.dtype());
  return (pool.is_before_opset_19 ? y / share : y * share).value();
}

}  // namespace graphopt
