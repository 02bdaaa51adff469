#include "lowering/layout/op_layouts.h"

#include <algorithm>
#include <tuple>

#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/pooling.h"
#include "graphopt/ir/ops/shape.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/resolved.h"
#include "lowering/layout/reordering.h"

namespace graphopt {
namespace {

Sizes SpannedAxes(const Node& node) {
  if (const auto* op = node.As<ops::Softmax>()) return {op->axis};
  if (const auto* op = node.As<ops::LogSoftmax>()) return {op->axis};
  const auto* layer = node.As<ops::LayerNormalization>();
  const Sizes axes = AllAxes(node.operand(0)->type().rank());
  return {axes.begin() + (layer ? layer->axis : node.As<ops::RMSNormalization>()->axis), axes.end()};
}

}  // namespace

NodeLayouts LikeFirstOperand(const Node& node) {
  const Layout& layout = node.operand(0)->layout();
  return {{layout}, std::vector<Layout>(node.num_results(), layout)};
}

NodeLayouts ChannelsLastLayouts(const Node& node) {
  const Layout layout = ChannelsLast(node.operand(0)->type().rank());
  return {{layout}, {layout}};
}

NodeLayouts ViewLayouts(const Node& node) {
  const Value* x = node.operand(0);
  // The axes keep their places in memory, under their new numbers.
  if (const auto* op = node.As<ops::Transpose>()) return {{x->layout()}, {Permute(Inverse(op->perm), AxisOrder(*x))}};
  const auto [operand, result] = LayoutsOfReshape(x->type().dims(), x->layout(), node.result()->type().dims());
  return {{operand}, {result}};
}

NodeLayouts ElementwiseLayouts(const Node& node) {
  const int64_t rank = node.result()->type().rank();
  const auto claim = [](const Value* value) {
    if (!value || value->constant() || IsOneElement(value)) return std::tuple(0.0, false, false);
    return std::tuple(TypicalCount(value), !SameMemory(value->type().dims(), value->layout(), {}),
                      !value->layout().empty());
  };
  Sizes order = AxisOrder({}, rank);
  if (const auto leader = std::ranges::max_element(node.operands(), {}, claim);
      leader != node.operands().end() && std::get<0>(claim(*leader)) > 0) {
    const int64_t missing = rank - (*leader)->type().rank();
    std::ranges::transform(AxisOrder(**leader), order.begin() + missing, [&](int64_t axis) { return axis + missing; });
  }
  NodeLayouts layouts{{}, std::vector<Layout>(node.num_results(), LayoutOf(order))};
  for (const Value* operand : node.operands()) {
    Layout& layout = layouts.operands.emplace_back(operand ? operand->layout() : Layout{});
    if (!operand || IsOneElement(operand)) continue;
    const int64_t missing = rank - operand->type().rank();
    Sizes wanted;
    for (const int64_t axis : order) {
      if (axis >= missing) wanted.push_back(axis - missing);
    }
    if (!SameMemory(operand->type().dims(), layout, wanted)) layout = LayoutOf(wanted);
  }
  return layouts;
}

int64_t RowLength(const Node& node) { return FoldAround(node.operand(0), SpannedAxes(node)).middle; }

NodeLayouts RowLayouts(const Node& node) {
  const Sizes spanned = SpannedAxes(node);
  Sizes order = AxisOrder(*node.operand(0));
  std::erase_if(order, [&](int64_t axis) { return Contains(spanned, axis); });
  order.insert(order.end(), spanned.begin(), spanned.end());
  return {{order}, std::vector<Layout>(node.num_results(), order)};
}

bool OperandsFitRow(const Node& node) {
  const Sizes spanned = SpannedAxes(node);
  const Dim length = Product(Permute(node.operand(0)->type().dims(), spanned));
  return std::ranges::all_of(node.operands().subspan(1), [&](const Value* operand) {
    if (!operand) return true;
    const Dims& dims = operand->type().dims();
    const Dims tail(dims.end() - std::min(std::ssize(dims), std::ssize(spanned)), dims.end());
    return Product(dims).Equals(length) != Answer::kNo && Product(tail).Equals(length) != Answer::kNo;
  });
}

std::optional<ops::Reduction> ReductionOf(const Node& node) {
  if (const auto* op = node.As<ops::ArgMax>()) return ops::Reduction{{op->axis}, op->keepdims};
  if (const auto* op = node.As<ops::ArgMin>()) return ops::Reduction{{op->axis}, op->keepdims};
  if (!node.Is<ops::GlobalAveragePool, ops::GlobalMaxPool>()) return ops::ResolveReduction(node);
  const Sizes axes = AllAxes(node.operand(0)->type().rank());
  return ops::Reduction{{axes.begin() + 2, axes.end()}};
}

Sizes AxesAfterChannels(const Node& node) {
  Sizes axes = AllAxes(node.result()->type().rank());
  std::erase_if(axes, [](int64_t axis) { return axis < 2; });
  return axes;
}

absl::Status LieTogether(const Value* value, const Sizes& axes) {
  const Sizes order = AxisOrder(*value);
  return WithAxesTogether(order, axes) == order ? absl::OkStatus() : Unsupported("the axes that it changes lie apart");
}

NodeLayouts ReductionLayouts(const Node& node) {
  const auto [axes, keepdims] = *ReductionOf(node);
  const Sizes order = AxisOrder(*node.operand(0));
  Sizes kept;
  for (const int64_t axis : order) {
    if (!Contains(axes, axis)) kept.push_back(axis - (std::ranges::lower_bound(axes, axis) - axes.begin()));
  }
  return {{order}, {keepdims ? order : kept}};
}

}  // namespace graphopt
