#include "graphopt/ir/ops/linear.h"

#include <algorithm>

#include "graphopt/ir/builder.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/shape.h"
#include "ir/ops/common/matrix_product.h"
#include "ir/ops/common/operand_checks.h"
#include "ir/ops/common/strided.h"
#include "ir/types/numeric.h"

namespace graphopt::ops {
namespace {

// A product is computed in square blocks, so that only strips of its factors are ever widened.
constexpr int64_t kBlock = 256;

// A matrix within a tensor's elements.
struct Matrix {
  const Tensor* tensor = nullptr;
  int64_t offset = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  template <typename Wide>
  void Load(int64_t row, int64_t column, int64_t rows, int64_t columns, std::vector<Wide>& block) const {
    block.resize(rows * columns);
    const DType dtype = tensor->dtype();
    for (int64_t i = 0; i < rows && columns > 0; ++i) {
      const int64_t start = offset + (row + i) * row_stride + column * column_stride;
      LoadElements(dtype, tensor->bytes().data() + start * ElementSize(dtype), column_stride, columns,
                   block.data() + i * columns);
    }
  }
};

// alpha * left * right + beta * addend, where the addend may have no tensor.
struct ScaledProduct {
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  Matrix left;
  Matrix right;
  Matrix addend;
  double alpha = 1;
  double beta = 1;

  void WriteTo(Tensor& result, int64_t offset) const {
    const bool is_exact = IsInteger(result.dtype()) && alpha == 1 && (beta == 1 || !addend.tensor);
    char* target = static_cast<char*>(result.mutable_data()) + offset * ElementSize(result.dtype());
    is_exact ? Compute<uint64_t>(result.dtype(), target) : Compute<double>(result.dtype(), target);
  }

  template <typename Wide>
  void Compute(DType dtype, char* target) const {
    std::vector<Wide> left_strip;
    std::vector<Wide> right_strip;
    std::vector<Wide> block;
    std::vector<Wide> added;
    for (int64_t row = 0; row < rows; row += kBlock) {
      const int64_t height = std::min(kBlock, rows - row);
      left.Load(row, 0, height, depth, left_strip);
      for (int64_t column = 0; column < columns; column += kBlock) {
        const int64_t width = std::min(kBlock, columns - column);
        right.Load(0, column, depth, width, right_strip);
        block.assign(height * width, 0);
        MultiplyAdd(left_strip.data(), right_strip.data(), block.data(), height, depth, width);
        for (Wide& value : block) value *= static_cast<Wide>(alpha);
        if (addend.tensor) addend.Load(row, column, height, width, added);
        for (size_t i = 0; i < added.size(); ++i) block[i] += static_cast<Wide>(beta) * added[i];
        for (int64_t i = 0; i < height; ++i) {
          StoreElements(dtype, &block[i * width], width, target + ((row + i) * columns + column) * ElementSize(dtype));
        }
      }
    }
  }
};

absl::Status CheckFactors(const InferContext& c, const Dim& left_depth, const Dim& right_depth) {
  if (!IsNumeric(c.dtype(0))) return Invalid("it takes numbers, not ", Name(c.dtype(0)));
  if (left_depth.Equals(right_depth) == Answer::kNo) {
    return Invalid(c.type(0).ToString(), " cannot be multiplied by ", c.type(1).ToString());
  }
  return c.CheckSameDType(0, 2);
}

template <typename T>
std::vector<T> BatchOf(const std::vector<T>& sizes) {
  return {sizes.begin(), sizes.end() - std::min<int64_t>(2, std::ssize(sizes))};
}

}  // namespace

absl::Status MatMul::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckRankAtLeast(c, 0, "left factor", 1));
  ABSL_RETURN_IF_ERROR(CheckRankAtLeast(c, 1, "right factor", 1));
  ABSL_RETURN_IF_ERROR(CheckFactors(c, c.type(0).dim(-1), c.type(1).dim(c.rank(1) == 1 ? -1 : -2)));
  ABSL_ASSIGN_OR_RETURN(Dims dims, BroadcastDims(BatchOf(c.dims(0)), BatchOf(c.dims(1))));
  if (c.rank(0) > 1) dims.push_back(c.type(0).dim(-2));
  if (c.rank(1) > 1) dims.push_back(c.type(1).dim(-1));
  return c.Yield(c.dtype(0), std::move(dims));
}

void MatMul::Cost(CostContext& c) const { c.AddProducts(c.result_dims(), c.dims(0, -1)); }

absl::Status MatMul::Evaluate(EvalContext& c) const {
  Tensor result = c.NewResult();
  if (result.num_elements() == 0) return c.Yield(result);
  const Tensor& left = c.tensor(0);
  const Tensor& right = c.tensor(1);
  const int64_t depth = left.size(-1);
  const int64_t columns = right.rank() > 1 ? right.size(-1) : 1;
  ScaledProduct product{left.rank() > 1 ? left.size(-2) : 1, depth, columns, {&left, 0, depth}, {&right, 0, columns}};
  if (right.rank() <= 2) {
    product.rows = result.num_elements() / columns;
    product.WriteTo(result, 0);
    return c.Yield(std::move(result));
  }
  const int64_t batch_rank = std::max(left.rank(), right.rank()) - 2;
  const Sizes batch(result.sizes().begin(), result.sizes().begin() + batch_rank);
  const std::vector<Sizes> strides = {BroadcastStrides(BatchOf(left.sizes()), batch_rank),
                                      BroadcastStrides(BatchOf(right.sizes()), batch_rank)};
  int64_t done = 0;
  ForEachRow(batch, strides, [&](const Row& row) {
    for (int64_t i = 0; i < row.length; ++i, done += product.rows * columns) {
      product.left.offset = (row.offsets[0] + i * row.strides[0]) * product.rows * depth;
      product.right.offset = (row.offsets[1] + i * row.strides[1]) * depth * columns;
      product.WriteTo(result, done);
    }
  });
  return c.Yield(std::move(result));
}

absl::Status Gemm::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckRank(c, 0, "left factor", 2));
  ABSL_RETURN_IF_ERROR(CheckRank(c, 1, "right factor", 2));
  ABSL_RETURN_IF_ERROR(CheckFactors(c, c.dims(0)[trans_a ? 0 : 1], c.dims(1)[trans_b ? 1 : 0]));
  Dims dims = {c.dims(0)[trans_a ? 1 : 0], c.dims(1)[trans_b ? 0 : 1]};
  ABSL_RETURN_IF_ERROR(CheckBroadcastsTo(c, 2, "addend", dims));
  return c.Yield(c.dtype(0), std::move(dims));
}

void Gemm::Cost(CostContext& c) const { c.AddProducts(c.result_dims(), trans_a ? c.dims(0, 0, 1) : c.dims(0, -1)); }

absl::Status Gemm::Evaluate(EvalContext& c) const {
  const auto factor = [&](int operand, bool transposed) {
    const Tensor& tensor = c.tensor(operand);
    return transposed ? Matrix{&tensor, 0, 1, tensor.size(1)} : Matrix{&tensor, 0, tensor.size(1), 1};
  };
  Tensor result = c.NewResult();
  ScaledProduct product{result.size(0), c.tensor(0).size(trans_a ? 0 : 1), result.size(1)};
  product.left = factor(0, trans_a);
  product.right = factor(1, trans_b);
  product.alpha = alpha;
  product.beta = beta;
  if (c.has(2) && beta != 0) {
    const Sizes strides = BroadcastStrides(c.tensor(2).sizes(), 2);
    product.addend = {&c.tensor(2), 0, strides[0], strides[1]};
  }
  if (result.num_elements() > 0) product.WriteTo(result, 0);
  return c.Yield(std::move(result));
}

absl::StatusOr<Values> Gemm::Decompose(const Node& node, Builder& b) const {
  if (!IsFloat(node.result()->type().dtype) && (alpha != 1 || (beta != 1 && beta != 0))) {
    return Unsupported("only floats can be scaled step by step");
  }
  const auto factor = [&](int operand, bool transposed) {
    return transposed ? b.Add(Transpose{{1, 0}}, node.operand(operand)) : node.operand(operand);
  };
  const auto scaled = [&](Value* x, float scale) { return scale == 1 ? x : b.Add(Mul{}, x, b.ScalarLike(x, scale)); };
  Value* left = factor(0, trans_a);
  Value* product = scaled(b.Add(MatMul{}, left, factor(1, trans_b)), alpha);
  return Values{node.operand(2) && beta != 0 ? b.Add(Add{}, product, scaled(node.operand(2), beta)) : product};
}

void RegisterLinearOps(OpRegistry& registry) { registry.Register<Gemm, MatMul>(); }

}  // namespace graphopt::ops
