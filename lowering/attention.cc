#include "graphopt/lowering/attention.h"

#include "graphopt/ir/ops/attention.h"
#include "graphopt/lowering/layouts.h"

namespace graphopt {

Heads::Heads(const Value* value, std::optional<int64_t> num_heads) : sizes(SizesOf(value)), strides(Strides(*value)) {
  if (sizes.size() == 4) return;
  const int64_t size = sizes[2] / *num_heads;
  sizes = {sizes[0], *num_heads, sizes[1], size};
  strides = {strides[0], size * strides[2], strides[1], strides[2]};
}

Sizes MaskStrides(const Value* mask) {
  Sizes strides = mask ? Strides(*mask) : Sizes{};
  for (int axis = 0; axis < std::ssize(strides); ++axis) strides[axis] *= mask->type().dim(axis) != 1;
  strides.insert(strides.begin(), 4 - strides.size(), 0);
  return strides;
}

Layout HeadsSideBySide(const Value* result) { return result->type().rank() == 4 ? Layout{0, 2, 1, 3} : Layout{}; }

absl::Status IsPlainAttention(const Node& node) {
  const ops::Attention& op = *node.As<ops::Attention>();
  for (const int operand : {kQueries, kValues}) {
    const DType dtype = node.operand(operand)->type().dtype;
    if (dtype != DType::kFloat32) return Unsupported("it computes in ", Name(dtype));
  }
  if (node.num_operands() > kMask + 1) return Unsupported("it has a cache");
  if (op.softcap != 0) return Unsupported("it caps its scores");
  if (const Value* mask = node.operand(kMask)) {
    const Type& type = mask->type();
    if (type.dtype != DType::kBool && type.dtype != DType::kFloat32) {
      return Unsupported("its mask is ", Name(type.dtype));
    }
    Sizes scores = Heads(node.result(), op.q_num_heads).sizes;
    scores[3] = SizesOf(node.operand(kKeys)).end()[-2];
    bool fits = type.rank() > 0 && type.rank() <= 4 && type.dim(-1) == scores[3];
    for (int back = 2; fits && back <= type.rank(); ++back) {
      fits = type.dim(-back) == 1 || type.dim(-back) == scores[4 - back];
    }
    if (!fits) return Unsupported("its mask has no element for each key");
  }
  for (int i = 1; i < node.num_results(); ++i) {
    if (node.result(i)->num_uses() > 0) return Unsupported("its result ", i, " is used");
  }
  return absl::OkStatus();
}

}  // namespace graphopt
