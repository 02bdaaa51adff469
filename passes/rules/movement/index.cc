// Rules about indices that are computed from Ranges, as when a model indexes a tensor with arange().
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "graphopt/passes/rule.h"
#include "passes/algebra/axis_map.h"
#include "passes/algebra/reshaping.h"
#include "passes/rules/movement/shuffles.h"

namespace graphopt {
namespace {

constexpr int kMaxDepth = 8;

// A tensor whose element is the sum, over the axes, of its position times that axis's entry. No entry is negative, and
// that of an axis of size 1 means nothing.
using Ramp = Dims;

std::optional<Dim> OnlyElement(const Value* value) {
  const std::optional<Dims>& contents = value->type().contents;
  return contents && contents->size() == 1 ? std::optional(contents->front()) : std::nullopt;
}

std::optional<Ramp> RampOf(const Value* value, int depth = kMaxDepth);

// The ramp of `operand` after it is broadcast to `dims`.
std::optional<Ramp> BroadcastRamp(const Value* operand, const Dims& dims, int depth) {
  const std::optional<Ramp> own = RampOf(operand, depth);
  if (!own) return std::nullopt;
  Ramp ramp(dims.size());
  for (int back = 1; back <= std::ssize(*own); ++back) {
    if (operand->type().dim(-back) == 1) continue;
    if (operand->type().dim(-back) != dims.end()[-back]) return std::nullopt;
    ramp.end()[-back] = own->end()[-back];
  }
  return ramp;
}

// `a` + `b` * `factor`.
std::optional<Ramp> AddScaled(std::optional<Ramp> a, const std::optional<Ramp>& b, const Dim& factor) {
  if (!a || !b || factor.AtLeast(0) != Answer::kYes) return std::nullopt;
  for (size_t axis = 0; axis < a->size(); ++axis) (*a)[axis] = (*a)[axis] + (*b)[axis] * factor;
  return a;
}

std::optional<Ramp> RampOf(const Value* value, int depth) {
  const Node* node = value->producer();
  if (!value->type().is_ranked() || value->type().dtype != DType::kInt64) return std::nullopt;
  const Dims& dims = value->type().dims();
  if (OnlyElement(value) == Dim(0)) return Ramp(dims.size());
  if (!node || depth == 0) return std::nullopt;
  const auto operand = [&](int index) { return BroadcastRamp(node->operand(index), dims, depth - 1); };
  if (node->Is<ops::Range>() && OnlyElement(node->operand(0)) == Dim(0) && OnlyElement(node->operand(2)) == Dim(1)) {
    return Ramp{1};
  }
  if (node->Is<ops::Expand>()) return operand(0);
  if (node->Is<ops::Add>()) return AddScaled(operand(0), operand(1), 1);
  for (int index = 0; index < 2 && node->Is<ops::Mul>(); ++index) {
    const std::optional<Dim> factor = OnlyElement(node->operand(index));
    if (factor) return AddScaled(Ramp(dims.size()), operand(1 - index), *factor);
  }
  const std::optional<AxisMap> map = AxisMapOf(*node);
  const std::optional<Ramp> source = map ? RampOf(node->operand(0), depth - 1) : std::nullopt;
  if (!source) return std::nullopt;
  Ramp ramp;
  for (const int64_t axis : *map) ramp.push_back(axis == kNewAxis ? 0 : (*source)[axis]);
  return ramp;
}

// Whether a tensor of shape `dims` holds 0, 1, ..., count - 1 in row-major order.
bool CountsUp(const std::optional<Ramp>& ramp, const Dims& dims, const Dim& count) {
  if (!ramp) return false;
  Dim stride = 1;
  for (int64_t axis = std::ssize(dims) - 1; axis >= 0; stride = stride * dims[axis--]) {
    if (dims[axis] != 1 && (*ramp)[axis] != stride) return false;
  }
  return stride == count;
}

// The coordinates of a GatherND, each a part of a Concat, are taken as positions in the flattened data.
bool ReadsInOrder(const Node& gather) {
  const Dims& data = gather.operand(0)->type().dims();
  const Value* indices = gather.operand(1);
  if (const auto* op = gather.As<ops::Gather>())
    return CountsUp(RampOf(indices), indices->type().dims(), data[op->axis]);
  const auto* concat = indices->ProducedBy<ops::Concat>();
  if (!concat || concat->axis != indices->type().rank() - 1 || gather.As<ops::GatherND>()->batch_dims != 0)
    return false;
  const Node& parts = *indices->producer();
  std::optional<Ramp> flat = Ramp(indices->type().rank());
  Dim stride = 1;
  for (int axis = parts.num_operands() - 1; axis >= 0; stride = stride * data[axis--]) {
    const Value* part = parts.operand(axis);
    if (!part->type().is_ranked() || part->type().dim(-1) != 1 || axis >= std::ssize(data)) return false;
    flat = AddScaled(flat, RampOf(part), stride);
  }
  return CountsUp(flat, parts.operand(0)->type().dims(), stride);
}

Rule GatherInOrder() {
  const Pattern x = Any().Ranked(), gather = Op<ops::Gather, ops::GatherND>(x, Any().Ranked()).Ranked();
  return {"gather-in-order", "Gathering with indices that count through all elements is a reshape.", gather,
          [=](const Match& m, Builder& b) -> Rewrite {
            if (!ReadsInOrder(m.root())) return Refuse("the indices are not known to count through all elements");
            Value* reshaped = BuildReshape(b, m[x], m.type(gather).dims());
            if (const Node* flatten = m[x]->producer(); !reshaped && flatten && flatten->op().Has(kReshapes)) {
              reshaped = BuildReshape(b, flatten->operand(0), m.type(gather).dims());
            }
            return reshaped ? reshaped : Refuse("the new shape would have to be computed");
          }};
}

// It undoes gather-shuffle.
Rule SpellOutShuffle() {
  const Pattern x = Any().Ranked(), indices = Const(), gather = Op<ops::Gather>(x, indices);
  return {"spell-out-shuffle", "For a backend, which fuses it, a Gather that shuffles channels is a Transpose.", gather,
          [=](const Match& m, Builder& b) -> Rewrite {
            if (m.target().is_file) return Refuse("a file is smaller with the Gather");
            const Dims& dims = m.type(x).dims();
            const Tensor& sources = m.constant(indices);
            if (dims.size() != 4 || m.attrs<ops::Gather>(gather).axis != 1 || sources.rank() != 1 ||
                sources.size(0) < 4 || dims[1] != sources.size(0))
              return Refuse("it does not gather all channels of an image");
            const int64_t size = sources.IntAt(1), groups = size > 1 ? sources.size(0) / size : 0;
            if (groups < 2 || sources.ToInts() != ShuffledChannels(groups, size)) return Refuse("it is no shuffle");
            Value* apart = BuildReshape(b, m[x], {dims[0], groups, size, dims[2], dims[3]});
            Value* merged = apart ? BuildReshape(b, b.Add(ops::Transpose{{0, 2, 1, 3, 4}}, apart), dims) : nullptr;
            return merged ? merged : Refuse("its shapes would have to be computed");
          }};
}

}  // namespace

Rules IndexRules() { return {GatherInOrder(), SpellOutShuffle()}; }

}  // namespace graphopt
