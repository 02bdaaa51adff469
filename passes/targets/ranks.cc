// Computes a node in fewer axes, between reshapes. Those read past each other, so tensors of high rank drop out.
#include <algorithm>

#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/normalization.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/resolved.h"
#include "passes/algebra/reshaping.h"
#include "passes/targets/forms.h"

namespace graphopt::targets {
namespace {

// The elements of `x` in the shape `dims`. Null if x is, or if that would take a computed shape.
Value* View(const Site& s, Value* x, const Dims& dims) {
  if (!x || !s.b->status().ok()) return nullptr;
  while (x->producer() && x->producer()->op().Has(kReshapes) && x->producer()->operand(0)->type().is_ranked())
    x = x->producer()->operand(0);
  if (x->type().shape == dims) return x;
  const std::optional<Sizes> target = ConstantTarget(x->type().dims(), dims, {});
  return target ? s.b->Add(ops::Reshape{}, x, s.b->Ints(*target)) : nullptr;
}

Dim Between(const Dims& dims, int64_t first, int64_t last) {
  return Product({dims.begin() + first, dims.begin() + last});
}

// [outer, axis, inner].
Dims Around(const Dims& dims, int64_t axis) {
  return {Between(dims, 0, axis), dims[axis], Between(dims, axis + 1, std::ssize(dims))};
}

// Applies `op` to views, and gives its results the shapes of the node's.
Values OnViews(const Site& s, Operator op, const Values& operands) {
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i] && s.node->operand(static_cast<int>(i))) return {};
  }
  Values results = s.b->AddNode({std::move(op), operands, s.node->num_results()});
  for (const Value* old : s.node->results()) results[old->index()] = View(s, results[old->index()], old->type().dims());
  return results;
}

// Neighbouring axes merge if the same operands broadcast along them. The last `kept` axes stay.
Values MergeBroadcastAxes(const Site& s, int kept) {
  const Dims& whole = s.result_type().dims();
  const int count = s.node->num_operands();
  std::vector<Dims> merged(count);
  std::vector<bool> last;
  for (int back = static_cast<int>(whole.size()); back > 0; --back) {
    if (back > kept && whole.end()[-back] == 1) continue;
    Dims own(count, 1);
    std::vector<bool> is_full(count);
    for (int i = 0; i < count; ++i) {
      if (s[i] && s[i].rank() >= back) own[i] = s[i].dims().end()[-back];
      is_full[i] = own[i] != 1;
      if (back > kept && is_full[i] && own[i] != whole.end()[-back]) return {};
    }
    for (int i = 0; i < count; ++i) {
      if (back > kept && is_full == last) own[i] = own[i] * merged[i].back(), merged[i].pop_back();
      merged[i].push_back(own[i]);
    }
    last = is_full;
  }
  Values operands = s.node->CopyOperands();
  for (int i = 0; i < count; ++i) {
    if (s[i] && s[i].rank() > kept) operands[i] = View(s, operands[i], merged[i]);
  }
  return OnViews(s, s.node->op(), operands);
}

// Axes that stay neighbours are one. While there are too many, the next is brought to its place by a swap of two
// blocks.
Values TransposeInSteps(const Site& s) {
  Sizes wanted = s.node->As<ops::Transpose>()->perm, order = AllAxes(s[0].rank());
  const Dims dims = s[0].dims();
  for (Sizes* axes : {&wanted, &order}) std::erase_if(*axes, [&](int64_t axis) { return dims[axis] == 1; });
  Value* x = s[0].value();
  while (x && order != wanted) {
    Sizes starts, places;
    for (const int64_t axis : order) places.push_back(std::ranges::find(wanted, axis) - wanted.begin());
    for (int64_t i = 0; i < std::ssize(places); ++i) {
      if (i == 0 || places[i] != places[i - 1] + 1) starts.push_back(i);
    }
    Sizes permutation = AllAxes(std::ssize(starts));
    std::ranges::sort(permutation, {}, [&](int64_t run) { return places[starts[run]]; });
    if (std::ssize(starts) > *s.target->restrictions.max_rank) {
      const int64_t first = std::ranges::mismatch(order, wanted).in1 - order.begin();
      const int64_t middle = std::ranges::find(order, wanted[first]) - order.begin();
      const auto next = std::ranges::upper_bound(starts, middle);
      starts = {0, first, middle, next == starts.end() ? std::ssize(order) : *next};
      permutation = {0, 2, 1, 3};
    }
    starts.push_back(std::ssize(order));
    Dims blocks;
    Sizes moved;
    for (size_t run = 0; run < permutation.size(); ++run) {
      blocks.push_back(Between(Permute(dims, order), starts[run], starts[run + 1]));
      moved.insert(moved.end(), order.begin() + starts[permutation[run]], order.begin() + starts[permutation[run] + 1]);
    }
    x = View(s, x, blocks);
    if (x) x = s.b->Add(ops::Transpose{permutation}, x);
    order = moved;
  }
  return {View(s, x, s.result_type().dims())};
}

// For an op that changes several axes, each on its own. `step` does so to the middle one of three.
Values AxisByAxis(const Site& s, const Sizes& axes, const std::function<Value*(Expr, int64_t)>& step, Dims dims) {
  Value* x = s[0].value();
  for (const int64_t axis : axes) {
    x = View(s, x, Around(dims, axis));
    if (x) x = step({*s.b, x}, axis);
    if (!x || !s.b->status().ok()) return {};
    dims[axis] = x->type().dim(1);
  }
  return {View(s, x, s.result_type().dims())};
}

Sizes ChangedAxes(const Dims& before, const Dims& after) {
  Sizes axes = AllAxes(std::ssize(before));
  std::erase_if(axes, [&](int64_t axis) { return before[axis] == after[axis]; });
  return axes;
}

Values SliceInSteps(const Site& s) {
  const std::optional<std::vector<ops::AxisSlice>> slices = ops::ResolveSlice(*s.node);
  if (!slices) return {};
  Sizes axes = AllAxes(s[0].rank());
  std::erase_if(axes,
                [&](int64_t axis) { return (*slices)[axis].step == 1 && (*slices)[axis].length == s[0].dims()[axis]; });
  const auto step = [&](Expr x, int64_t axis) -> Value* {
    const auto& [start, length, stride] = (*slices)[axis];
    if (!start.is_static() || !length.is_static() || length == 0) return nullptr;
    const int64_t end = start.value() + (length.value() - 1) * stride + (stride > 0 ? 1 : -1);
    return x.Apply(ops::Slice{}, Sizes{start.value()}, Sizes{end < 0 ? INT32_MIN : end}, Sizes{1}, Sizes{stride})
        .value();
  };
  return AxisByAxis(s, axes, step, s[0].dims());
}

Values PadInSteps(const Site& s) {
  const std::optional<ops::PadAmounts> pads = ops::ResolvePad(*s.node);
  if (!pads) return {};
  Sizes axes = AllAxes(s[0].rank());
  std::erase_if(axes, [&](int64_t axis) { return pads->begin[axis] == 0 && pads->end[axis] == 0; });
  const auto step = [&](Expr x, int64_t axis) {
    return x.Apply(s.node->op(), Sizes{0, pads->begin[axis], 0, 0, pads->end[axis], 0}, s[2]).value();
  };
  return AxisByAxis(s, axes, step, s[0].dims());
}

Values RepeatInSteps(const Site& s) {
  const Dims& whole = s.result_type().dims();
  Dims dims = s[0].dims();
  dims.insert(dims.begin(), whole.size() - dims.size(), 1);
  const auto step = [&](Expr x, int64_t axis) -> Value* {
    const std::optional<Dim> count = DivideExactly(whole[axis], dims[axis]);
    return count && count->is_static() ? x.Apply(s.node->op(), Sizes{1, count->value(), 1}).value() : nullptr;
  };
  return AxisByAxis(s, ChangedAxes(dims, whole), step, dims);
}

Values ReduceInSteps(const Site& s) {
  const std::optional<ops::Reduction> reduction = ops::ResolveReduction(*s.node);
  if (!reduction || (s.node->Is<ops::ReduceMean>() && !IsFloat(s[0].dtype()))) return {};
  Attributes defaults;
  const Operator op = *Operator::FromAttributes(s.node->op().def(), defaults);
  return AxisByAxis(
      s, reduction->axes, [&](Expr x, int64_t /*axis*/) { return x.Apply(op, Sizes{1}).value(); }, s[0].dims());
}

Values AlongOneAxis(const Site& s) {
  Attributes attributes = s.node->op().attributes();
  auto& axis = std::get<int64_t>(std::ranges::find(attributes, "axis", &Attribute::name)->value);
  Values operands = s.node->CopyOperands();
  for (int i = 0; i < (s.node->Is<ops::Concat>() ? s.node->num_operands() : 1); ++i) {
    Dims dims = Around(s[i].dims(), axis);
    // Softmax is fastest, and in old opsets only right, over the last axis.
    if (axis == s[i].rank() - 1) dims.pop_back();
    operands[i] = View(s, operands[i], dims);
  }
  if (s.node->Is<ops::Gather>()) operands[1] = View(s, operands[1], {Product(s[1].dims())});
  axis = 1;
  return OnViews(s, *Operator::FromAttributes(s.node->op().def(), attributes), operands);
}

Values InFewerAxes(const Site& s) {
  const Node& node = *s.node;
  const auto is_high = [&](const Value* value) { return value && s.target->restrictions.ExceedsRank(value->type()); };
  const auto is_ranked = [](const Value* value) { return value->type().is_ranked(); };
  if (node.num_bodies() > 0 || !std::ranges::all_of(node.results(), is_ranked) ||
      (std::ranges::none_of(node.operands(), is_high) && std::ranges::none_of(node.results(), is_high))) {
    return {};
  }
  if (node.op().Has(kReshapes))
    return is_high(node.result()) ? Values{} : Values{View(s, s[0].value(), s.result_type().dims())};
  if (node.op().Has(kElementwise) && !node.op().Has(kQuantizes)) return MergeBroadcastAxes(s, 0);
  if (node.Is<ops::MatMul>()) return s[0].rank() > 1 && s[1].rank() > 1 ? MergeBroadcastAxes(s, 2) : Values{};
  if (node.Is<ops::Transpose>()) return TransposeInSteps(s);
  if (node.Is<ops::Slice>()) return SliceInSteps(s);
  if (node.Is<ops::Pad>()) return PadInSteps(s);
  if (node.Is<ops::Expand, ops::Tile>()) return RepeatInSteps(s);
  if (node.Is<ops::ReduceMax, ops::ReduceMean, ops::ReduceMin, ops::ReduceProd, ops::ReduceSum>())
    return ReduceInSteps(s);
  if (node.Is<ops::ArgMax, ops::ArgMin, ops::Concat, ops::Gather, ops::LogSoftmax, ops::Softmax, ops::Split>())
    return AlongOneAxis(s);
  // With one scale for all, quantizing is elementwise too.
  if (!node.op().Has(kQuantizes) || node.num_results() > 1 || !s[1] || Product(s[1].dims()) != 1) return {};
  Values operands = node.CopyOperands();
  operands[0] = View(s, operands[0], {1, Product(s[0].dims())});
  return OnViews(s, node.op(), operands);
}

}  // namespace

Forms RankForms() { return {{{}, InFewerAxes}}; }

}  // namespace graphopt::targets
