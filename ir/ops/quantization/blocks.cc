#include "ir/ops/quantization/blocks.h"

#include <bit>

#include "graphopt/ir/op_context.h"
#include "graphopt/ir/op_registry.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/reduction.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/axes.h"
#include "ir/ops/common/expr.h"
#include "ir/ops/common/operand_checks.h"

namespace graphopt::ops {
namespace {

// Of the codes, which are operand `first`, and the two operands after them.
absl::Status CheckBlockRows(const InferContext& c, const BlockFormat& format, int first) {
  ABSL_RETURN_IF_ERROR(format.Check());
  ABSL_RETURN_IF_ERROR(CheckRankAtLeast(c, first, "codes", 1));
  if (c.dtype(first) != DType::kUint8) return Invalid("the codes must be uint8, not ", Name(c.dtype(first)));
  const auto rows_of = [&](int64_t length) {
    Dims dims = c.dims(first);
    dims.back() = length;
    return dims;
  };
  const bool packs_zeros = c.has(first + 2) && c.dtype(first + 2) == DType::kUint8;
  ABSL_RETURN_IF_ERROR(CheckFloats(c, first + 1, packs_zeros ? first + 1 : first + 2));
  ABSL_RETURN_IF_ERROR(CheckDims(c, first, "codes", rows_of(format.code_bytes())));
  ABSL_RETURN_IF_ERROR(CheckDims(c, first + 1, "scales", rows_of(format.blocks())));
  return CheckDims(c, first + 2, "zero points", rows_of(packs_zeros ? format.zero_bytes() : format.blocks()));
}

Tensor InFloat32(const Tensor& tensor) {
  const bool stays = tensor.dtype() == DType::kFloat32 || tensor.dtype() == DType::kUint8;
  return stays ? tensor : Tensor::FromDoubles(DType::kFloat32, tensor.sizes(), tensor.ToDoubles());
}

Expr RoundedByBlocks(Expr x, const BlockFormat& format) {
  const int64_t last = x.rank() - 1, length = format.blocks() * format.block_size;
  const auto with_last = [&](Expr rows, const Sizes& sizes) {
    return rows.Apply(Reshape{.allowzero = true}, Concatenate({x.Shape(AllAxes(last)), x.Operand(sizes)}));
  };
  Sizes pads(2 * x.rank());
  pads.back() = length - format.depth;
  const Expr blocks = with_last(x.Widened().Apply(Pad{}, pads), {format.blocks(), format.block_size});
  const Expr most = blocks.Apply(Abs{}).Apply(ReduceMax{}, Sizes{-1});
  const Expr codes = (blocks * Select(most > BlockMatMul::kLeastRounded, INT8_MAX / most, 0)).Apply(Round{});
  const Expr rounded = with_last(codes * (most / INT8_MAX), {length});
  return rounded.Apply(Slice{}, Sizes{0}, Sizes{format.depth}, Sizes{last}).CastTo(x.dtype());
}

}  // namespace

void BlockFormat::Fields(FieldVisitor& f, std::string_view suffix) {
  f(absl::StrCat("depth", suffix), depth), f(absl::StrCat("bits", suffix), bits);
  f(absl::StrCat("block_size", suffix), block_size);
}

absl::Status BlockFormat::Check() const {
  constexpr int64_t kSmallestBlock = 16;
  if (bits != 2 && bits != 4 && bits != 8) return Invalid("codes have 2, 4 or 8 bits, not ", bits);
  if (block_size < kSmallestBlock || block_size > INT32_MAX || !std::has_single_bit(static_cast<uint64_t>(block_size)))
    return Invalid("block_size must be a power of two from 16 on, not ", block_size);
  return depth >= 0 && depth <= INT32_MAX ? absl::OkStatus() : Invalid("a row cannot have ", depth, " elements");
}

BlockRows BlockRows::Of(const BlockFormat& format, const void* codes, const void* scales, const void* zeros,
                        DType zero_type) {
  const bool packs_zeros = zero_type == DType::kUint8;
  return {format, static_cast<const uint8_t*>(codes), static_cast<const float*>(scales),
          static_cast<const uint8_t*>(packs_zeros ? zeros : nullptr),
          static_cast<const float*>(packs_zeros ? nullptr : zeros)};
}

float BlockRows::Zero(int64_t row, int64_t block) const {
  if (float_zeros) return float_zeros[row * format.blocks() + block];
  return static_cast<float>(packed_zeros ? format.CodeAt(packed_zeros + row * format.zero_bytes(), block)
                                         : format.usual_zero());
}

void BlockRows::Unpack(int64_t row, float* values) const {
  const uint8_t* packed = codes + row * format.code_bytes();
  for (int64_t block = 0, i = 0; block < format.blocks(); ++block) {
    const float zero = Zero(row, block), scale = scales[row * format.blocks() + block];
    for (const int64_t end = std::min(i + format.block_size, format.depth); i < end; ++i)
      values[i] = (static_cast<float>(format.CodeAt(packed, i)) - zero) * scale;
  }
}

absl::Status UnpackBlocks::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckBlockRows(c, format, 0));
  Dims dims = c.dims(0);
  dims.back() = format.depth;
  return c.Yield(c.dtype(1), std::move(dims));
}

absl::Status UnpackBlocks::Evaluate(EvalContext& c) const {
  const Tensor scales = InFloat32(c.tensor(1)), zeros = c.has(2) ? InFloat32(c.tensor(2)) : Tensor();
  const BlockRows rows = BlockRows::Of(format, c.tensor(0).data(), scales.data(), zeros.data(), zeros.dtype());
  Tensor values(DType::kFloat32, c.result_sizes());
  for (int64_t row = 0; row * format.depth < values.num_elements(); ++row)
    rows.Unpack(row, &values.mutable_values<float>()[row * format.depth]);
  return c.result_type().dtype == DType::kFloat32 ? c.Yield(std::move(values)) : c.YieldDoubles(values.ToDoubles());
}

void BlockMatMul::Fields(FieldVisitor& f, std::string_view suffix) {
  format.Fields(f, suffix), f(absl::StrCat("rounds_rows", suffix), rounds_rows);
}

absl::Status BlockMatMul::Infer(InferContext& c) const {
  ABSL_RETURN_IF_ERROR(CheckRank(c, 1, "codes", 2));
  ABSL_RETURN_IF_ERROR(CheckBlockRows(c, format, 1));
  if (c.rank(0) == 0 || c.type(0).dim(-1).Equals(format.depth) == Answer::kNo || c.dtype(0) != c.dtype(2)) {
    return Invalid(c.type(0).ToString(), " cannot be multiplied by rows of ", format.depth, " ", Name(c.dtype(2)));
  }
  Dims dims = c.dims(0);
  dims.back() = c.type(1).dim(0);
  return c.Yield(c.dtype(0), std::move(dims));
}

absl::StatusOr<Values> BlockMatMul::Decompose(const Node& node, Builder& b) const {
  ABSL_RETURN_IF_ERROR(CheckRanked(node));
  const Expr x(b, node.operand(0));
  const Expr rows(b, b.Add(UnpackBlocks{format}, node.operand(1), node.operand(2), node.operand(3)));
  return Values{(rounds_rows ? RoundedByBlocks(x, format) : x).Apply(MatMul{}, rows.Apply(Transpose{})).value()};
}

void BlockMatMul::Cost(CostContext& c) const { c.AddProducts(c.result_dims(), {format.depth}); }

void RegisterBlockWeightOps(OpRegistry& registry) { registry.Register<BlockMatMul, UnpackBlocks>(); }

}  // namespace graphopt::ops
