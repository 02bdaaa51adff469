#include "passes/rules/movement/repeats.h"

#include <algorithm>

#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"

namespace graphopt {
namespace {

std::optional<Repeats> RepeatsByGather(const Node& node, int64_t axis) {
  const Type& data = node.operand(0)->type();
  const Tensor* indices = node.operand(1)->constant();
  if (!indices || indices->rank() != 1 || !data.dim(axis).is_static() || data.dim(axis) == 0) return std::nullopt;
  const int64_t count = indices->size(0) / data.dim(axis).value();
  if (count < 2 || count * data.dim(axis).value() != indices->size(0)) return std::nullopt;
  for (int64_t i = 0; i < indices->size(0); ++i) {
    if (indices->IntAt(i) != i / count) return std::nullopt;
  }
  return Repeats{node.operand(0), axis, count, data.rank()};
}

}  // namespace

Value* Repeats::Entries(Builder& b) const {
  return source->type().rank() == rank ? source : b.Add(ops::Squeeze{}, source, b.Ints({axis + 1}));
}

Sizes Repeats::Indices() const {
  Sizes indices;
  for (int64_t entry = 0; entry < source->type().dim(axis).value(); ++entry)
    indices.insert(indices.end(), count, entry);
  return indices;
}

std::optional<Repeats> FindRepeats(const Value& value) {
  const Node* node = value.producer();
  if (!node || !node->Is<ops::Gather, ops::Reshape>() || !value.type().is_ranked() ||
      !node->operand(0)->type().is_ranked())
    return std::nullopt;
  if (const auto* gather = node->As<ops::Gather>()) return RepeatsByGather(*node, gather->axis);
  const Node* repeat = node->operand(0)->producer();
  if (!repeat || !repeat->Is<ops::Expand, ops::Tile, ops::Concat>()) return std::nullopt;
  Value* source = repeat->operand(0);
  if (repeat->Is<ops::Concat>() && std::ranges::count(repeat->operands(), source) != repeat->num_operands())
    return std::nullopt;
  const Dims& wide = node->operand(0)->type().dims();
  if (!source->type().is_ranked() || source->type().rank() != std::ssize(wide)) return std::nullopt;
  Dims dims = source->type().dims();
  const int64_t axis = std::ranges::mismatch(dims, wide).in1 - dims.begin() - 1;
  if (axis < 0 || axis + 1 == std::ssize(dims) || dims[axis + 1] != 1 || !wide[axis + 1].is_static() ||
      wide[axis + 1] == 0)
    return std::nullopt;
  dims[axis + 1] = wide[axis + 1];
  if (dims != wide) return std::nullopt;
  dims[axis] = dims[axis] * dims[axis + 1];
  dims.erase(dims.begin() + axis + 1);
  if (dims != value.type().dims()) return std::nullopt;
  return Repeats{source, axis, wide[axis + 1].value(), value.type().rank()};
}

}  // namespace graphopt
