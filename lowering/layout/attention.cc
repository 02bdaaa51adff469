#include "lowering/layout/attention.h"

#include "graphopt/lowering/layouts.h"

namespace graphopt {

Heads::Heads(const Value* value, std::optional<int64_t> num_heads) : sizes(SizesOf(value)), strides(Strides(*value)) {
  if (sizes.size() == 4) return;
  const int64_t size = sizes[2] / *num_heads;
  sizes = {sizes[0], *num_heads, sizes[1], size};
  strides = {strides[0], size * strides[2], strides[1], strides[2]};
}

Dims HeadDims(const Value* value, std::optional<int64_t> num_heads) {
  const Dims& dims = value->type().dims();
  return dims.size() == 4 ? dims : Dims{dims[0], *num_heads, dims[1], Dim::FloorDiv(dims[2], *num_heads)};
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
  if (node.operand(kPastKeys)) return Unsupported("it has past keys");
  if (const Value* counts = node.operand(kKeyCounts); counts && counts->type().dtype != DType::kInt64) {
    return Unsupported("its key counts are not int64");
  }
  if (op.softcap > 0) return Unsupported("it caps its scores");
  if (op.left_window_size >= 0 || op.right_window_size >= 0) return Unsupported("it has a window");
  if (const Value* mask = node.operand(kMask);
      mask && mask->type().dtype != DType::kBool && mask->type().dtype != DType::kFloat32) {
    return Unsupported("its mask is ", Name(mask->type().dtype));
  }
  for (const Value* mask : {node.operand(kMask), node.operand(kVisible)}) {
    if (mask &&
        (mask->type().rank() == 0 || mask->type().dim(-1).Equals(node.operand(kKeys)->type().dim(-2)) == Answer::kNo)) {
      return Unsupported("its mask has no element for each key");
    }
  }
  for (int i = 1; i < node.num_results(); ++i) {
    if (node.result(i)->num_uses() > 0) return Unsupported("its result ", i, " is used");
  }
  return absl::OkStatus();
}

bool MaySkipLaterKeys(const ops::Attention& op, const Node& node) {
  const Value* mask = node.operand(kMask);
  return op.is_causal && !node.operand(kVisible) && !node.operand(kKeyCounts) &&
         (!mask || mask->type().dtype == DType::kBool);
}

}  // namespace graphopt
