// Rules that let a convolution, a pooling or a reduction do the work of the node beside it.
#include <algorithm>
#include <limits>

#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/pooling.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/passes/rule.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/resolved.h"

namespace graphopt {
namespace {

using ops::AveragePool;
using ops::Conv;
using ops::MaxPool;
using ops::Pad;

bool IsZero(int64_t amount) { return amount == 0; }

// Adds the amounts of `pad` to the pads of `window`.
absl::Status Extend(ops::Windowing& window, const Node& pad) {
  const std::optional<ops::PadAmounts> amounts = ops::ResolvePad(pad);
  if (!amounts || pad.As<Pad>()->mode != Pad::Mode::kConstant) return Invalid("it is no known amount of one value");
  if (window.pads_to_same()) return Invalid("auto_pad excludes explicit pads");
  if (std::ssize(amounts->begin) != window.rank() + 2) return Invalid("the window's rank is unknown");
  for (int side = 0; side < 2; ++side) {
    const Sizes& added = side == 0 ? amounts->begin : amounts->end;
    if (added[0] != 0 || added[1] != 0) return Invalid("the batch or the channels are padded");
    if (std::ranges::min(added) < 0) return Invalid("a negative pad crops");
    for (int axis = 0; axis < window.rank(); ++axis) window.pads[side * window.rank() + axis] += added[axis + 2];
  }
  return absl::OkStatus();
}

// The same for a pooling, each of whose windows must keep an element of the image.
template <typename Pool>
absl::Status ExtendPool(Pool& pool, const Node& pad) {
  if (pool.ceil_mode) return Invalid("with ceil_mode, the last window depends on which places are padding");
  ABSL_RETURN_IF_ERROR(Extend(pool.window, pad));
  const Type& image = pad.operand(0)->type();
  for (int axis = 2; axis < pool.window.rank() + 2; ++axis) {
    if (image.dim(axis).AtLeast(1) != Answer::kYes) {
      return Invalid("the image may be empty, and a window then holds only padding");
    }
  }
  for (int side = 0; side < 2 * pool.window.rank(); ++side) {
    const int axis = side % pool.window.rank();
    if (pool.window.pads[side] >= pool.window.kernel_shape[axis] || pool.window.dilations[axis] != 1) {
      return Invalid("a window could hold only padding");
    }
  }
  return absl::OkStatus();
}

Pattern ZeroPadded(const Pattern& x) { return Op<Pad>(x, Any(), Number(0).OrAbsent()); }

Rule FoldPadIntoConv() {
  const Pattern x = Any(), pad = ZeroPadded(x);
  return {"fold-pad-into-conv", "Conv pads with zeros itself.", Op<Conv>(pad),
          [=](const Match& m, Builder& b) -> Rewrite {
            Conv conv = *m.root().As<Conv>();
            if (const absl::Status status = Extend(conv.window, m.node(pad)); !status.ok())
              return Refuse(status.message());
            return b.Add(conv, m[x], m.root().operand(1), m.root().operand(2));
          }};
}

Rule FoldPadIntoAveragePool() {
  const Pattern x = Any(), pad = ZeroPadded(x);
  return {"fold-pad-into-average-pool", "AveragePool pads with zeros that count itself.", Op<AveragePool>(pad),
          [=](const Match& m, Builder& b) -> Rewrite {
            AveragePool pool = *m.root().As<AveragePool>();
            if (!pool.count_include_pad && !std::ranges::all_of(pool.window.pads, IsZero)) {
              return Refuse("its own padding does not count, and the Pad's does");
            }
            if (const absl::Status status = ExtendPool(pool, m.node(pad)); !status.ok())
              return Refuse(status.message());
            for (int axis = 0; !pool.count_include_pad && axis < pool.window.rank(); ++axis) {
              const Dim& padded = m.type(pad).dim(axis + 2);
              if (pool.window.strides[axis] > 1 && padded.AtLeast(pool.window.extent(axis)) != Answer::kYes) {
                return Refuse("its window may hang over the padding, and runtimes differ on whether that counts");
              }
            }
            pool.count_include_pad = true;
            return b.Add(pool, m[x]);
          }};
}

// The least that `x` can hold, if it is int8 or uint8.
double LeastOf(const Value& x) {
  return IsUnsigned(x.type().dtype) || x.ProducedBy<ops::Relu>() ? 0 : std::numeric_limits<int8_t>::min();
}

Rule FoldPadIntoMaxPool() {
  const Pattern x = Any(), fill = Const().OrAbsent(), pad = Op<Pad>(x, Any(), fill);
  return {"fold-pad-into-max-pool", "Integer padding that never wins the maximum is MaxPool's own.", Op<MaxPool>(pad),
          [=](const Match& m, Builder& b) -> Rewrite {
            if (m.type(x).dtype != DType::kInt8 && m.type(x).dtype != DType::kUint8) {
              return Refuse("any padding, even minus infinity, can win over NaN");
            }
            if (m[fill] && m.constant(fill).num_elements() != 1) return Refuse("the fill is not one number");
            if ((m[fill] ? m.constant(fill).DoubleAt(0) : 0) > LeastOf(*m[x])) return Refuse("the padding may win");
            if (m.root().num_results() > 1) return Refuse("its positions count the padding");
            MaxPool pool = *m.root().As<MaxPool>();
            if (const absl::Status status = ExtendPool(pool, m.node(pad)); !status.ok())
              return Refuse(status.message());
            return b.Add(pool, m[x]);
          }};
}

template <OpStruct Reduce, OpStruct... Others>
Operator WithKeepdims(const Node& node, bool keepdims) {
  if constexpr (sizeof...(Others) > 0) {
    if (!node.Is<Reduce>()) return WithKeepdims<Others...>(node, keepdims);
  }
  return Reduce{.keepdims = keepdims};
}

template <OpStruct... Reduce>
Rule FoldReshapeIntoReduction() {
  const Pattern x = Any().Ranked(), reduced = Op<ops::GlobalAveragePool, Reduce...>(x).UsedOnce();
  const Pattern root = Op<ops::Reshape, ops::Flatten, ops::Squeeze, ops::Unsqueeze>(reduced).Ranked();
  return {"fold-reshape-into-reduction", "A reduction drops or keeps the reduced axes itself.", root,
          [=](const Match& m, Builder& b) -> Rewrite {
            const Node& node = m.node(reduced);
            std::optional<ops::Reduction> reduction = ops::ResolveReduction(node);
            if (node.Is<ops::GlobalAveragePool>()) {
              reduction = {AllAxes(m.type(x).rank())};
              std::erase_if(reduction->axes, [](int64_t axis) { return axis < 2; });
            }
            if (!reduction || reduction->axes.empty()) return Refuse("no axis is known to be reduced");
            reduction->keepdims = !reduction->keepdims;
            if (ReducedDims(m.type(x).dims(), reduction->axes, reduction->keepdims) != m.type(root).dims()) {
              return Refuse("it does more than drop or restore the reduced axes");
            }
            // GlobalAveragePool is none of these, and so becomes the last.
            return b.Add(WithKeepdims<Reduce..., ops::ReduceMean>(node, reduction->keepdims), m[x],
                         b.Ints(reduction->axes));
          }};
}

}  // namespace

Rules WindowRules() {
  return {FoldPadIntoConv(), FoldPadIntoAveragePool(), FoldPadIntoMaxPool(),
          FoldReshapeIntoReduction<ops::ReduceL1, ops::ReduceL2, ops::ReduceLogSum, ops::ReduceLogSumExp,
                                   ops::ReduceMax, ops::ReduceMean, ops::ReduceMin, ops::ReduceProd, ops::ReduceSum,
                                   ops::ReduceSumSquare>()};
}

}  // namespace graphopt
