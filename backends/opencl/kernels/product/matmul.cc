// Matrix products, whose factors are read in whatever layout they have.
#include <algorithm>

#include "backends/opencl/kernels/kernels.h"
#include "backends/opencl/kernels/product/product.h"
#include "graphopt/ir/ops/linear.h"
#include "ir/ops/common/strided.h"

namespace graphopt::opencl {
namespace {

// For each axis of the result but the last two, which are the factor's own. It is 0 where the factor repeats.
Sizes FactorStrides(const Node& node, int operand) {
  const Sizes sizes = SizesOf(node.operand(operand));
  Sizes strides = Strides(*node.operand(operand));
  for (size_t axis = 0; axis + 2 < sizes.size(); ++axis) strides[axis] *= sizes[axis] != 1;
  if (operand == kWeights && node.As<FusedMatMul>()->transposes_weights) std::ranges::reverse(strides);
  strides.insert(strides.begin(), node.result()->type().rank() - strides.size(), 0);
  return strides;
}

// The rows of the result come in the order of the left factor's, so that a batch with one matrix of weights is one
// product.
NodeLayouts MatMulLayouts(const Node& node) {
  const Value* left = node.operand(kInput);
  const Value* right = node.operand(kWeights);
  const bool keeps_order = right->type().rank() == 2;
  const Layout result = keeps_order ? WithLastAxisInnermost(left) : Layout{};
  return {{left->layout(), right->layout(), {}, result}, {result}};
}

void CompileMatMul(const Node& node, KernelBuilder& builder) {
  const Sizes left = FactorStrides(node, kInput);
  const Sizes right = FactorStrides(node, kWeights);
  const Sizes result = Strides(*node.result());
  Sizes sizes = SizesOf(node.result());
  const int64_t row_axis = std::ssize(sizes) - 2;
  ProductShape shape{
      .channels = {SizesOf(node.operand(kInput)).back(), {.left = left.back(), .right = right[row_axis]}},
      .columns = {sizes.back(), {.right = right.back(), .result = result.back()}},
      .activation = node.As<FusedMatMul>()->activation};
  sizes.pop_back();

  // From the innermost on, each axis that continues the rows with the same weights joins them.
  const auto join = [&](int64_t axis) {
    ProductAxis& rows = shape.images;
    if (rows.size == 1) {
      rows.strides = {.left = left[axis], .result = result[axis]};
    } else if (left[axis] != rows.size * rows.strides.left || result[axis] != rows.size * rows.strides.result) {
      return;
    }
    rows.size *= std::exchange(sizes[axis], 1);
  };
  Sizes order = AxisOrder(*node.result());
  std::ranges::reverse(order);
  for (const int64_t axis : order) {
    if (axis == row_axis || (axis < row_axis && right[axis] == 0)) join(axis);
  }

  shape.batches.clear();
  Sizes index(sizes.size());
  do {
    ProductShape::Batch& batch = shape.batches.emplace_back();
    for (int64_t axis = 0; axis <= row_axis; ++axis) {
      batch.left += index[axis] * left[axis];
      batch.right += axis < row_axis ? index[axis] * right[axis] : 0;
      batch.result += index[axis] * result[axis];
    }
  } while (Advance(index, sizes));
  LaunchProduct(node, std::move(shape), builder);
}

}  // namespace

KernelFamily MatMulKernels() {
  return {{Ops<ops::MatMul, ops::Gemm>(), NeedsFloat}, {Ops<FusedMatMul>(), NeedsFloat, MatMulLayouts, CompileMatMul}};
}

}  // namespace graphopt::opencl
