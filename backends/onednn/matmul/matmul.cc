// Matrix products.
#include <algorithm>

#include "backends/onednn/algorithms.h"
#include "backends/onednn/matmul/matrix_product.h"
#include "backends/onednn/primitives/primitives.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/lowering/layouts.h"
#include "ir/graph/only_user.h"
#include "ir/ops/common/strided.h"
#include "lowering/fusion/fused_ops.h"
#include "lowering/layout/reordering.h"

namespace graphopt::onednn {
namespace {

// A factor with as many axes as the result, and as the product reads it.
struct Factor {
  Sizes sizes;
  Sizes strides;
};

Factor FactorOf(const Node& node, int operand) {
  Factor factor{SizesOf(node.operand(operand)), Strides(*node.operand(operand))};
  if (operand == kWeights && node.As<FusedMatMul>()->transposes_weights) {
    std::ranges::reverse(factor.sizes);
    std::ranges::reverse(factor.strides);
  }
  const size_t missing = node.result()->type().rank() - factor.sizes.size();
  factor.sizes.insert(factor.sizes.begin(), missing, 1);
  factor.strides.insert(factor.strides.begin(), missing, CountOf(node.operand(operand)));
  return factor;
}

bool HasOneWeightMatrix(const Node& node) {
  const Dims& dims = node.operand(kWeights)->type().dims();
  return std::all_of(dims.begin(), dims.end() - 2, [](const Dim& dim) { return dim == 1; });
}

absl::Status SupportsMatMul(const Node& node) {
  if (node.result()->type().rank() > DNNL_MAX_NDIMS) return Unsupported("it has too many axes");
  return NeedsFloat(node);
}

// Whether a product in this order of axes would be reordered for a Reshape, and is larger than its left factor.
bool IsBetterReorderedFirst(const Node& node, const Sizes& order) {
  const Value* result = node.result();
  const Node* user = OnlyUser(result);
  if (!user || !user->Is<ops::Reshape>() || TypicalCount(result) <= TypicalCount(node.operand(kInput))) return false;
  const Dims& dims = result->type().dims();
  return !SameMemory(dims, order, LayoutsOfReshape(dims, order, user->result()->type().dims()).operand);
}

// The panel kernel packs its right factor anyway, and needs only the rows of its left one to be contiguous. With one
// matrix of weights, the rows may even come in any order, which the result then has too.
NodeLayouts MatMulLayouts(const Node& node) {
  const Value* left = node.operand(kInput);
  const Sizes order = WithLastAxisInnermost(left);
  const Layout right = node.operand(kWeights)->layout();
  if (!HasOneWeightMatrix(node)) return {{order, right}};
  if (left->type().rank() != node.result()->type().rank() || IsBetterReorderedFirst(node, order)) return {{{}, right}};
  return {{order, right, {}, order}, {order}};
}

Kernel CompilePanels(const Node& node, const CompileContext& context) {
  const Factor left = FactorOf(node, kInput);
  const Factor right = FactorOf(node, kWeights);
  MatrixProduct product{.rows = left.sizes.end()[-2],
                        .columns = right.sizes.back(),
                        .depth = left.sizes.back(),
                        .left_stride = left.strides.end()[-2],
                        .right_row_stride = right.strides.end()[-2],
                        .right_column_stride = right.strides.back(),
                        .epilogue = context.EpilogueOf(node.As<FusedMatMul>()->activation)};
  // The layouts may be those for any number of matrices.
  if (HasOneWeightMatrix(node) && node.operand(kInput)->layout() == node.result()->layout()) {
    product.rows = CountOf(node.operand(kInput)) / product.depth;
    product.left_stride = product.depth;
    return CompileMatrixProduct(node, std::move(product), context);
  }
  product.batches.clear();
  const Sizes sizes = SizesOf(node.result());
  Sizes index(sizes.size() - 2);
  do {
    MatrixProduct::Batch& batch = product.batches.emplace_back();
    for (size_t axis = 0; axis < index.size(); ++axis) {
      batch.left += index[axis] % left.sizes[axis] * left.strides[axis];
      batch.right += index[axis] % right.sizes[axis] * right.strides[axis];
    }
  } while (Advance(index, sizes));
  return CompileMatrixProduct(node, std::move(product), context);
}

Kernel CompilePrimitive(const Node& node, const CompileContext& context) {
  PrimitiveKernel kernel(node, context);
  const auto describe = [&](int operand) {
    const Factor factor = FactorOf(node, operand);
    return Describe(DType::kFloat32, factor.sizes, factor.strides);
  };
  const dnnl::memory::desc weights = describe(kWeights);
  const dnnl::memory::desc result = Describe(node.result());
  dnnl::memory::desc bias;
  if (node.operand(kBias)) {
    Sizes sizes(result.get_ndims(), 1);
    sizes.back() = CountOf(node.operand(kBias));
    bias = Describe(DType::kFloat32, sizes, RowMajorStrides(sizes));
  }
  const dnnl::matmul::primitive_desc descriptor(Engine(), describe(kInput),
                                                node.operand(kWeights)->constant() ? AnyLayout(weights) : weights, bias,
                                                result, ProductAttributes(node));
  return std::move(kernel).FinishAsProduct(descriptor, weights, node.As<FusedMatMul>()->activation);
}

}  // namespace

KernelFamily MatMulKernels() {
  return {{Ops<ops::MatMul, ops::Gemm>(), SupportsMatMul},
          {Ops<FusedMatMul>(), SupportsMatMul, nullptr, CompilePrimitive},
          {Ops<FusedMatMul>(), SupportsMatMul, MatMulLayouts, CompilePanels, false, kOpId<Panels>}};
}

}  // namespace graphopt::onednn
