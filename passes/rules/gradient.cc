// The gradient of a broadcast is a sum over the axes that it repeats. These rules make that one ReduceSum.
#include <algorithm>

#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/passes/rule.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/resolved.h"
#include "ir/ops/training/adjoints.h"
#include "passes/algebra/reshaping.h"
#include "passes/rules/arithmetic.h"

namespace graphopt {
namespace {

using ops::ReduceSum;

constexpr char kName[] = "broadcast-add-grad";
constexpr char kDescription[] = "The gradient of a broadcast operand is one ReduceSum over the broadcast axes.";

// The axes of `large` that broadcasting adds to `small` or stretches. Fails where that depends on a symbolic size.
absl::StatusOr<Sizes> BroadcastAxes(const Dims& small, const Dims& large) {
  const int64_t added = std::ssize(large) - std::ssize(small);
  Sizes axes = AllAxes(added);
  for (int64_t axis = added; axis < std::ssize(large); ++axis) {
    const Dim& dim = small[axis - added];
    if (dim == large[axis] || large[axis] == 1 || dim.Equals(1) == Answer::kNo) continue;
    if (dim != 1) return Unsupported("axis ", axis, " is broadcast only if ", dim.ToString(), " turns out to be 1");
    axes.push_back(axis);
  }
  return axes;
}

// The sum of `x` over `axes`, with those among `kept` left at size 1.
Expr SumKeeping(Expr x, const Sizes& axes, const Sizes& kept) {
  if (kept == axes) return x.Sum(axes);
  Sizes places;
  for (const int64_t axis : kept) {
    const auto is_gone = [&](int64_t other) { return other < axis && !Contains(kept, other); };
    places.push_back(axis - std::ranges::count_if(axes, is_gone));
  }
  return x.Sum(axes, false).Unsqueezed(places);
}

// While an axis is in doubt the node stays: lowering comes back with the sizes, and a file gets its decomposition.
Rule ReduceBroadcastGrad() {
  const Pattern dy = Floats(), dx = Op<ops::BroadcastGrad>(dy).Ranked();
  return {kName, kDescription, dx, [=](const Match& m, Builder& b) -> Rewrite {
            const absl::StatusOr<Sizes> axes = BroadcastAxes(m.type(dx).dims(), m.type(dy).dims());
            if (!axes.ok()) return Refuse(axes.status().message());
            const Sizes kept(axes->begin() + (m.type(dy).rank() - m.type(dx).rank()), axes->end());
            const Expr sum = SumKeeping({b, m[dy]}, *axes, kept);
            if (sum.dims() == m.type(dx).dims()) return sum.value();
            return b.Add(ops::Reshape{}, sum.value(), m.root().operand(1));
          }};
}

// Frameworks sum the added axes first and the stretched ones after.
Rule MergeSums() {
  const Pattern x = Floats(), inner = Op<ReduceSum>(x).UsedOnce(), outer = Op<ReduceSum>(inner);
  return {kName, kDescription, outer, [=](const Match& m, Builder& b) -> Rewrite {
            const auto first = ops::ResolveReduction(m.node(inner)), second = ops::ResolveReduction(m.root());
            if (!first || !second) return Refuse("the axes are not known");
            Sizes left = AllAxes(m.type(x).rank());
            if (!first->keepdims) std::erase_if(left, [&](int64_t axis) { return Contains(first->axes, axis); });
            const Sizes later = Permute(left, second->axes);
            Sizes axes, kept;
            std::ranges::set_union(first->axes, later, std::back_inserter(axes));
            std::ranges::copy_if(axes, std::back_inserter(kept), [&](int64_t axis) {
              return Contains(later, axis) ? second->keepdims : first->keepdims;
            });
            return SumKeeping({b, m[x]}, axes, kept).value();
          }};
}

// A sum of n copies is a product by n.
Rule SumBeforeExpanding() {
  const Pattern x = Floats(), expanded = Op<ops::Expand>(x).Ranked(), sum = Op<ReduceSum>(expanded).Ranked();
  return {kName, kDescription, sum, [=](const Match& m, Builder& b) -> Rewrite {
            const std::optional<ops::Reduction> reduction = ops::ResolveReduction(m.root());
            if (!reduction) return Refuse("the axes are not known");
            const Dims& large = m.type(expanded).dims();
            const absl::StatusOr<Sizes> repeated = BroadcastAxes(m.type(x).dims(), large);
            if (!repeated.ok()) return Refuse(repeated.status().message());
            if (!std::ranges::includes(reduction->axes, *repeated)) return Refuse("an expanded axis is not summed");
            const Dim count = Product(Permute(large, *repeated));
            if (!count.is_static() || count == 0 || Tensor::Scalar(m.type(x).dtype, count.value()).IntAt(0) != count) {
              return Refuse("the ", count.ToString(), " copies are no factor of the tensor's type");
            }
            Sizes own;
            for (const int64_t axis : reduction->axes) {
              if (!Contains(*repeated, axis)) own.push_back(axis - (std::ssize(large) - m.type(x).rank()));
            }
            Expr total = Expr(b, m[x]).Sum(own, reduction->keepdims);
            if (count != 1) total = total * static_cast<double>(count.value());
            Value* result = BuildReshape(b, total.value(), m.type(sum).dims());
            return result ? result : Refuse("the result cannot be given its shape");
          }};
}

}  // namespace

Rules GradientRules() { return {ReduceBroadcastGrad(), MergeSums(), SumBeforeExpanding()}; }

}  // namespace graphopt
