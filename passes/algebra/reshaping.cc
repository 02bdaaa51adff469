#include "passes/algebra/reshaping.h"

#include <algorithm>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/ops/shape.h"
#include "ir/ops/common/axes.h"
#include "passes/algebra/axis_map.h"

namespace graphopt {

Dims NonZeroDims(const Node& node) {
  if (!node.Is<ops::Reshape>() || node.As<ops::Reshape>()->allowzero || !node.result()->type().is_ranked()) return {};
  const Dims target = node.operand(1)->type().contents.value_or(Dims{});
  const auto wildcard = std::ranges::find(target, Dim(-1));
  if (wildcard == target.end()) return {};
  Dims dims = node.result()->type().dims();
  dims.erase(dims.begin() + (wildcard - target.begin()));
  return dims;
}

std::optional<Sizes> ConstantTarget(const Dims& from, const Dims& to, const Dims& non_zero) {
  Sizes target;
  bool copies_zero = false;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const Dim& dim = to[axis];
    if (dim.is_static() && dim.value() > 0) {
      target.push_back(dim.value());
    } else if (axis < from.size() && from[axis] == dim) {
      target.push_back(0);
      copies_zero |= dim.AtLeast(1) != Answer::kYes && std::ranges::count(non_zero, dim) == 0;
    } else {
      target.push_back(-1);
    }
  }
  if (std::ranges::count(target, -1) > (copies_zero ? 0 : 1)) return std::nullopt;
  // A model may ask for what no sizes allow, and is then left to fail when it runs.
  const Type data{DType::kFloat32, from};
  const Tensor entries = Tensor::Ints(target);
  const Type entries_type = entries.type();
  InferContext trial({{&data, nullptr}, {&entries_type, &entries}}, 1);
  const bool is_possible = ops::Reshape{}.Infer(trial).ok() && !Contradict(trial.results()[0], {data.dtype, to});
  return is_possible ? std::optional(target) : std::nullopt;
}

Value* BuildReshape(Builder& b, Value* x, const Dims& to, const Dims& non_zero) {
  if (!x || !x->type().is_ranked()) return nullptr;
  const Dims& from = x->type().dims();
  if (from == to) return x;
  if (Product(from).Equals(Product(to)) == Answer::kNo) return nullptr;
  if (const std::optional<AxisMap> map = AxisMapBetween(from, to)) {
    Sizes inserted = AllAxes(std::ssize(to));
    Sizes removed = AllAxes(std::ssize(from));
    std::erase_if(inserted, [&](int64_t axis) { return (*map)[axis] != kNewAxis; });
    std::erase_if(removed, [&](int64_t axis) { return Contains(*map, axis); });
    if (removed.empty()) return b.Add(ops::Unsqueeze{}, x, b.Ints(inserted));
    if (inserted.empty()) return b.Add(ops::Squeeze{}, x, b.Ints(removed));
  }
  if (const std::optional<Sizes> target = ConstantTarget(from, to, non_zero)) {
    return b.Add(ops::Reshape{}, x, b.Ints(*target));
  }
  const std::optional<Sizes> sizes = ToSizes(to);
  return sizes ? b.Add(ops::Reshape{.allowzero = true}, x, b.Ints(*sizes)) : nullptr;
}

std::optional<Dim> DivideExactly(const Dim& whole, const Dim& part) {
  const Dim quotient = Dim::FloorDiv(whole, part);
  return quotient * part == whole ? std::optional(quotient) : std::nullopt;
}

}  // namespace graphopt
