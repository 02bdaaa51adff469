// Weights in blocks, in standard ops. Their codes stay at their size.
#include "ir/ops/quantization/blocks.h"

#include "graphopt/ir/ops/gather.h"
#include "graphopt/ir/ops/linear.h"
#include "graphopt/ir/ops/quantization.h"
#include "graphopt/ir/ops/shape.h"
#include "graphopt/ir/ops/slicing.h"
#include "ir/ops/common/axes.h"
#include "ir/types/spill.h"
#include "passes/targets/forms.h"

namespace graphopt::targets {
namespace {

// `packed` has a row of codes for each column of the result, which is [length, rows].
Tensor AsColumns(const Tensor& packed, const ops::BlockFormat& format, int64_t length, DType dtype, int offset) {
  const int64_t rows = packed.size(0);
  Tensor codes(dtype, {length, rows});
  auto* elements = static_cast<int8_t*>(codes.mutable_data());
  for (int64_t row = 0; row < rows; ++row) {
    const uint8_t* source = packed.values<uint8_t>().data() + row * packed.size(1);
    for (int64_t i = 0; i < length; ++i)
      elements[i * rows + row] = static_cast<int8_t>(format.CodeAt(source, i) - offset);
  }
  return KeepOrSpill(codes);
}

// Blocks along the first axis of a MatMul's weights are what runtimes look for. Codes without zero points are signed.
Expr DequantizedProduct(const Site& s) {
  const ops::BlockFormat& format = s.node->As<ops::BlockMatMul>()->format;
  const Tensor* codes = s[1].value()->constant();
  const Tensor* zeros = s[3] ? s[3].value()->constant() : nullptr;
  if (!codes || !s[2].value()->constant() || (s[3] && (!zeros || zeros->dtype() != DType::kUint8))) return {};
  const DType dtype =
      format.bits == 8 ? (zeros ? DType::kUint8 : DType::kInt8) : (zeros ? DType::kUint4 : DType::kInt4);
  const auto columns = [&](const Tensor& packed, int64_t length) {
    return Expr(*s.b, s.b->Constant(AsColumns(packed, format, length, dtype, zeros ? 0 : format.usual_zero())));
  };
  const Expr weights = columns(*codes, format.depth)
                           .Apply(ops::DequantizeLinear{0, format.block_size}, s[2].Apply(ops::Transpose{}),
                                  zeros ? columns(*zeros, format.blocks()) : Expr());
  return s[0].Apply(ops::MatMul{}, weights);
}

// The first `length` codes of each row of bytes, in int32.
Expr Unpacked(Expr bytes, int64_t bits, int64_t length) {
  Expr codes = bytes.CastTo(DType::kInt32);
  if (bits < 8) {
    Sizes shifts, shape(bytes.rank());
    for (int64_t shift = 1; shift < 256; shift *= int64_t{1} << static_cast<uint64_t>(bits)) shifts.push_back(shift);
    shape.back() = bytes.dims().back().value() * std::ssize(shifts);
    codes = (codes.Unsqueezed({-1}) / bytes.Operand(shifts).CastTo(DType::kInt32))
                .Apply(ops::Mod{}, static_cast<double>(shifts[1]))
                .Apply(ops::Reshape{}, shape);
  }
  return codes.Apply(ops::Slice{}, Sizes{0}, Sizes{length}, Sizes{-1});
}

Expr UnpackedByArithmetic(const Site& s) {
  const ops::BlockFormat& format = s.node->As<ops::UnpackBlocks>()->format;
  const bool packs_zeros = s[2] && s[2].dtype() == DType::kUint8;
  if (!s[0].dims().back().is_static() || (packs_zeros && !s[2].dims().back().is_static())) return {};
  const DType dtype = s[1].dtype();
  const int64_t length = format.blocks() * format.block_size;
  Sizes blocks(s[0].rank() - 1), rows = blocks;
  blocks.insert(blocks.end(), {format.blocks(), format.block_size});
  rows.push_back(length);
  Expr zeros = s[1].Operand(format.usual_zero());
  if (s[2]) zeros = (packs_zeros ? Unpacked(s[2], format.bits, format.blocks()) : s[2]).CastTo(dtype).Unsqueezed({-1});
  const Expr codes = Unpacked(s[0], format.bits, length).CastTo(dtype).Apply(ops::Reshape{}, blocks);
  return ((codes - zeros) * s[1].Unsqueezed({-1}))
      .Apply(ops::Reshape{}, rows)
      .Apply(ops::Slice{}, Sizes{0}, Sizes{format.depth}, Sizes{-1});
}

// Gather takes no codes of 4 bits, so it reads them in pairs.
Expr GatherOfPairs(const Site& s) {
  const Tensor* table = s[0].value()->constant();
  const int64_t axis = s.node->As<ops::Gather>()->axis;
  if (!table || (table->dtype() != DType::kInt4 && table->dtype() != DType::kUint4)) return {};
  if (axis == table->rank() - 1) {
    const Tensor bytes = Tensor::FromInts(DType::kInt8, table->sizes(), table->ToInts());
    return Expr(*s.b, s.b->Constant(bytes)).Apply(s.node->op(), s[1]).CastTo(table->dtype());
  }
  const ops::BlockFormat format;
  const int offset = table->dtype() == DType::kInt4 ? format.usual_zero() : 0;
  const int64_t length = table->size(-1);
  Sizes sizes = table->sizes();
  sizes.back() = (length + 1) / 2;
  Tensor pairs(DType::kUint8, sizes);
  for (int64_t i = 0; i < table->num_elements(); ++i) {
    format.SetCode(&pairs.mutable_values<uint8_t>()[i / length * sizes.back()], i % length,
                   static_cast<int>(table->IntAt(i)) + offset);
  }
  const Expr rows = Expr(*s.b, s.b->Constant(pairs)).Apply(s.node->op(), s[1]);
  return (Unpacked(rows, format.bits, length) - offset).CastTo(table->dtype());
}

}  // namespace

Forms BlockForms() {
  return {FormOf({"BlockMatMul"}, DequantizedProduct),
          // Rounding the other factor is allowed, but not asked for.
          FormOf({"BlockMatMul"},
                 [](const Site& s) {
                   const ops::UnpackBlocks unpack{s.node->As<ops::BlockMatMul>()->format};
                   return s[0].Apply(ops::MatMul{}, s[1].Apply(unpack, s[2], s[3]).Apply(ops::Transpose{}));
                 }),
          FormOf({"UnpackBlocks"}, UnpackedByArithmetic), FormOf({"Gather"}, GatherOfPairs)};
}

}  // namespace graphopt::targets
