// The gradients of ops that sum up axes or choose along them.
#include <algorithm>

#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/pooling.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "ir/ops/common/resolved.h"
#include "ir/ops/training/collectives.h"
#include "passes/autodiff/gradient.h"

namespace graphopt::autodiff {
namespace {

// A reduction as if it kept its axes, so that y and dy broadcast against x.
struct Kept {
  Expr x, y, dy;
  Sizes axes;
};

template <Expr (*Formula)(const Kept&)>
Partials Reduce(const Site& s) {
  const std::optional<ops::Reduction> reduction = ops::ResolveReduction(s.node);
  if (!reduction) return Unsupported("its axes are only known at run time");
  const Sizes dropped = reduction->keepdims ? Sizes{} : reduction->axes;
  return Formula({s.x, s.y.Unsqueezed(dropped), s.dy.Unsqueezed(dropped), reduction->axes});
}

Expr Spread(Expr gradient, Expr x) { return gradient.Apply(ops::Expand{}, x.Shape()); }

Expr Sum(const Kept& r) { return Spread(r.dy, r.x); }
Expr Mean(const Kept& r) { return Spread(r.dy / r.x.Count(r.axes), r.x); }
Expr SumSquare(const Kept& r) { return r.x * (r.dy * 2); }
Expr L1(const Kept& r) { return r.dy * r.x.Apply(ops::Sign{}); }
Expr L2(const Kept& r) { return r.x * Select(r.y > 0, r.dy / r.y, 0); }
Expr LogSum(const Kept& r) { return Spread(r.dy / r.x.Sum(r.axes), r.x); }
Expr LogSumExp(const Kept& r) { return r.dy * (r.x - r.y).Apply(ops::Exp{}); }

// Equal elements share the gradient, as in PyTorch's amax.
Expr Extreme(const Kept& r) {
  const Expr hits = r.x.Apply(ops::Equal{}, r.y);
  return Select(hits, r.dy / hits.CastTo(r.x.dtype()).Sum(r.axes), 0);
}

// The product of the other elements, with no division by zero.
Expr Prod(const Kept& r) {
  if (r.axes.empty()) return r.dy;
  const Expr is_zero = r.x.Apply(ops::Equal{}, 0);
  const Expr factors = Select(is_zero, 1, r.x);
  const Expr zeros = is_zero.CastTo(r.x.dtype());
  return Select(zeros.Sum(r.axes) > zeros, 0, r.dy * factors.Apply(ops::ReduceProd{}, r.axes) / factors);
}

// The first maximum takes all, as in MaxPool.
Partials GlobalMaxPool(const Site& s) {
  const Sizes lines = {0, 0, -1};
  const Expr x = s.x.Apply(ops::Reshape{}, lines);
  return PlaceAlong(s.dy.Apply(ops::Reshape{}, lines), x.Apply(ops::ArgMax{2}), 2, x).ReshapedLike(s.x);
}

Partials Softmax(const Site& s) {
  // Attention zeroes a row that is masked whole, and so NaN here. Its gradient is zero too, as in PyTorch.
  const auto is_guard = [](const Use& use) { return use.user().Is<ops::IsNaN>(); };
  const Expr y = std::ranges::any_of(s.y.value()->uses(), is_guard) ? Select(s.y.Apply(ops::IsNaN{}), 0, s.y) : s.y;
  return y * (s.dy - (s.dy * y).Sum({s.attrs<ops::Softmax>().axis}));
}

Partials LogSoftmax(const Site& s) {
  const Expr total = s.dy.Sum({s.attrs<ops::LogSoftmax>().axis});
  return s.dy - s.y.Apply(ops::Exp{}) * total;
}

Partials CumSum(const Site& s) {
  Attributes reversed = {{"exclusive", s.IntAttribute("exclusive")}, {"reverse", 1 - s.IntAttribute("reverse")}};
  return s.dy.Apply(*Operator::FromAttributes(s.node.op().def(), reversed), s.operand(1));
}

Partials TopK(const Site& s) {
  const Expr indices(s.x.builder(), s.node.result(1));
  return s.x.Filled(s.x.Shape(), 0).Apply(ops::ScatterElements{s.IntAttribute("axis")}, indices, s.dy);
}

}  // namespace

Gradients ReductionGradients() {
  return {
      {kOf<ops::ReduceSum>, Reduce<Sum>},
      {kOf<ops::ReduceMean>, Reduce<Mean>},
      {kOf<ops::ReduceSumSquare>, Reduce<SumSquare>},
      {kOf<ops::ReduceL1>, Reduce<L1>},
      {kOf<ops::ReduceL2>, Reduce<L2>},
      {kOf<ops::ReduceLogSum>, Reduce<LogSum>},
      {kOf<ops::ReduceLogSumExp>, Reduce<LogSumExp>},
      {kOf<ops::ReduceMax>, Reduce<Extreme>},
      {kOf<ops::ReduceMin>, Reduce<Extreme>},
      {kOf<ops::ReduceProd>, Reduce<Prod>},
      {kOf<ops::GlobalAveragePool>,
       [](const Site& s) -> Partials { return Mean({s.x, s.y, s.dy, AxesFrom(2, s.x.rank())}); }},
      {kOf<ops::GlobalMaxPool>, GlobalMaxPool},
      {kOf<ops::Softmax>, Softmax},
      {kOf<ops::LogSoftmax>, LogSoftmax},
      {kOf<ops::Hardmax>},
      // Each rank has a share of the gradient of what all have.
      {kOf<ops::AllReduce>, [](const Site& s) -> Partials { return s.dy.Apply(s.node.op()); }},
      {Named("CumSum"), CumSum},
      {.op = Named("TopK"), .formula = TopK, .results = 2},
  };
}

}  // namespace graphopt::autodiff
