// A rule that leaves it to Attention to split its operands into heads and to merge those of its result.
#include "passes/rules/layers/heads.h"

#include <algorithm>

#include "graphopt/ir/ops/attention.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/passes/rule.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/resolved.h"
#include "passes/algebra/reshaping.h"

namespace graphopt {
namespace {

using ops::Attention;
using ops::Reshape;
using ops::Transpose;

// How many nodes may lie between a projection and its heads.
constexpr size_t kMostViews = 8;

// Where the elements of one tensor are in another, which is row-major.
struct View {
  Dims dims;
  // That of an axis of size 1 means nothing.
  Dims strides;
  Dim offset;

  static View Dense(const Dims& dims, const Dim& offset = 0) {
    Dims strides;
    for (auto dim = dims.begin(); dim != dims.end(); ++dim) strides.push_back(Product({dim + 1, dims.end()}));
    return {dims, strides, offset};
  }

  bool HasStrides(const Dims& expected) const {
    return std::ranges::all_of(AllAxes(std::ssize(dims)),
                               [&](int64_t axis) { return dims[axis] == 1 || strides[axis] == expected[axis]; });
  }
};

// The view with other dims, if it is dense or only axes of size 1 come and go.
std::optional<View> Reshaped(const View& view, const Dims& dims) {
  View reshaped = View::Dense(dims, view.offset);
  if (view.HasStrides(View::Dense(view.dims).strides)) return reshaped;
  size_t source = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) continue;
    while (source < view.dims.size() && view.dims[source] == 1) ++source;
    if (source == view.dims.size() || view.dims[source] != dims[axis]) return std::nullopt;
    reshaped.strides[axis] = view.strides[source++];
  }
  return reshaped;
}

// The view of `result`, from that of its node's first operand.
std::optional<View> Follow(View view, const Value& result) {
  const Node& node = *result.producer();
  const Dims& dims = result.type().dims();
  if (const auto* transpose = node.As<Transpose>())
    return View{dims, Permute(view.strides, transpose->perm), view.offset};
  if (const auto* split = node.As<ops::Split>()) {
    for (int i = 0; i < result.index(); ++i) {
      view.offset = view.offset + node.result(i)->type().dim(split->axis) * view.strides[split->axis];
    }
    view.dims = dims;
  } else if (const auto* gather = node.As<ops::Gather>()) {
    const std::optional<Sizes> indices = KnownInts(node.operand(1));
    if (!indices || indices->size() != 1 || indices->front() < 0) return std::nullopt;
    view.offset = view.offset + view.strides[gather->axis] * indices->front();
    view.dims[gather->axis] = 1;
  } else if (node.Is<ops::Slice>()) {
    const std::optional<std::vector<ops::AxisSlice>> slices = ops::ResolveSlice(node);
    if (!slices) return std::nullopt;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      view.offset = view.offset + (*slices)[axis].start * view.strides[axis];
      view.strides[axis] = view.strides[axis] * (*slices)[axis].step;
    }
    view.dims = dims;
  }
  return Reshaped(view, dims);
}

// The columns of `source` that the nodes which give `path`, last first, make into heads; null if they do anything else.
Value* ColumnsOf(Value* source, const Values& path, Builder& b) {
  const Dims& heads = path.front()->type().dims();
  const Dims& dims = source->type().dims();
  if (dims.empty() || !dims.back().is_static() || Product({dims.begin(), dims.end() - 1}) != heads[0] * heads[2])
    return nullptr;
  const int64_t width = dims.back().value();
  std::optional<View> view = View::Dense(dims);
  for (auto step = path.rbegin(); step != path.rend() && view; ++step) view = Follow(*view, **step);
  if (!view || !view->offset.is_static() || !view->HasStrides({heads[2] * width, heads[3], width, 1})) return nullptr;
  const int64_t start = view->offset.value(), end = start + heads[1].value() * heads[3].value();
  Value* rows = end <= width ? BuildReshape(b, source, {heads[0], heads[2], width}) : nullptr;
  return !rows || end - start == width ? rows : b.Add(ops::Slice{}, rows, b.Ints({start}), b.Ints({end}), b.Ints({2}));
}

bool HasStaticHeads(const Value& heads) {
  const Type& type = heads.type();
  return type.is_ranked() && type.rank() == 4 && type.dim(1).is_static() && type.dim(3).is_static() &&
         type.dim(1) != 0 && type.dim(3) != 0;
}

// [batch, heads, sequence, size] as [batch, sequence, heads * size], or null if that would take more nodes.
Value* Merged(Value* heads, Builder& b) {
  if (!HasStaticHeads(*heads)) return nullptr;
  const int64_t count = heads->type().dim(1).value(), size = heads->type().dim(3).value();
  const Node* producer = heads->num_uses() == 1 ? heads->producer() : nullptr;
  if (producer && producer->Is<ops::RotaryEmbedding>()) {
    ops::RotaryEmbedding rotary = *producer->As<ops::RotaryEmbedding>();
    rotary.num_heads = count;
    Value* x = producer->operand(0);
    x = x->ProducedBy<ops::RotaryEmbedding>() ? nullptr : Merged(x, b);
    return x ? b.Add(rotary, x, producer->operand(1), producer->operand(2), producer->operand(3)) : nullptr;
  }
  Values path;
  for (Value* value = heads; value->producer() && path.size() < kMostViews;) {
    const Node& node = *value->producer();
    if (!node.op().Has(kReshapes) && !node.Is<Transpose, ops::Split, ops::Slice, ops::Gather>()) break;
    path.push_back(value);
    value = node.operand(0);
    if (!value->type().is_ranked()) break;
    if (Value* columns = ColumnsOf(value, path, b)) return columns;
  }
  if (!producer || !producer->Is<Transpose>() || producer->As<Transpose>()->perm != Sizes{0, 2, 1, 3}) return nullptr;
  return b.Add(Reshape{}, producer->operand(0), b.Ints({0, 0, count * size}));
}

// What takes the place of NaN in `y`, for `y` with its heads merged. Null if it is not the same for all queries.
Value* MergedFill(Value* fill, const Type& y, Builder& b) {
  if (fill->constant() && fill->constant()->UniformValue())
    return b.ScalarLike(fill, *fill->constant()->UniformValue());
  if (fill->type().rank() != 4 || fill->type().dim(2) != 1) return nullptr;
  const int64_t count = y.dim(1).value(), size = y.dim(3).value();
  return b.Add(Reshape{}, b.Add(ops::Expand{}, fill, b.Ints({count, 1, size})), b.Ints({0, 1, count * size}));
}

Rule MergeAttentionHeads() {
  const auto heads = [] { return Any().Where(HasStaticHeads, "have a static number of heads of a static size"); };
  const Pattern queries = heads(), keys = heads(), values = heads(), y = Op<Attention>(queries, keys, values);
  const Pattern fill = Any().Ranked(), guarded = Op<ops::Where>(Op<ops::IsNaN>(y), fill, y);
  const auto moves_heads = [](const Value& value) { return value.ProducedBy<Transpose>()->perm == Sizes{0, 2, 1, 3}; };
  return {"merge-attention-heads", "Attention of rank 3 splits its operands into heads and merges them again itself.",
          Op<Transpose>(OneOf({guarded, y}).UsedOnce()).Where(moves_heads, "swap the heads and the sequence"),
          [=](const Match& m, Builder& b) -> Rewrite {
            const Node& node = m.node(y);
            if (node.num_results() > 1 || node.operand(kPastKeys) || node.operand(kKeyCounts))
              return Refuse("it has a cache or more results");
            if (m[guarded] && (m[y]->num_uses() != 2 || m.type(guarded).dims() != m.type(y).dims())) {
              return Refuse("its result has another use or is broadcast");
            }
            Values operands = node.CopyOperands();
            for (int i = 0; i < 3; ++i) {
              operands[i] = Merged(operands[i], b);
              if (!operands[i]) return Refuse("operand ", i, " is not split into heads from a tensor of rank 3");
            }
            Attention attention = *node.As<Attention>();
            attention.q_num_heads = m.type(queries).dim(1).value();
            attention.kv_num_heads = m.type(keys).dim(1).value();
            Value* merged = b.Add(attention, operands);
            if (m[guarded]) {
              Value* other = MergedFill(m[fill], m.type(y), b);
              if (!other) return Refuse("what replaces NaN differs from query to query");
              merged = b.Add(ops::Where{}, b.Add(ops::IsNaN{}, merged), other, merged);
            }
            return b.Add(Reshape{}, merged, b.Ints({0, 0, *attention.q_num_heads, m.type(values).dim(3).value()}));
          }};
}

}  // namespace

std::optional<int64_t> SizeOfTransposedHeads(const Value& columns) {
  if (columns.num_uses() != 1 || !columns.type().is_ranked() || columns.type().rank() != 3) return std::nullopt;
  const Node& reshape = (*columns.uses().begin()).user();
  if (!reshape.Is<Reshape>() || !reshape.is_used() || !reshape.result()->type().is_ranked()) return std::nullopt;
  const Dims &from = columns.type().dims(), &to = reshape.result()->type().dims();
  const auto transposes = [](const Use& use) { return use.user().Is<Transpose>(); };
  if (to.size() != 4 || to[0] != from[0] || to[1] != from[1] || !ToSizes({from[2], to[3]}) || from[2] == 0 ||
      from[2] != to[2] * to[3] || !std::ranges::all_of(reshape.result()->uses(), transposes)) {
    return std::nullopt;
  }
  return to[3].value();
}

Rules HeadsRules() { return {MergeAttentionHeads()}; }

}  // namespace graphopt
