// The ops on weights that are quantized by blocks, which stay packed on the device.
#include <cstring>

#include "backends/opencl/codegen/lanes.h"
#include "backends/opencl/codegen/scalar_code.h"
#include "backends/opencl/codegen/tiling.h"
#include "backends/opencl/kernels/kernels.h"
#include "lowering/fusion/fused_ops.h"

namespace graphopt::opencl {
namespace {

// A row of words for each column, as panels of `width` columns that are row-major.
Tensor InPanels(const void* words, int64_t columns, int64_t depth, int64_t width) {
  Tensor panels(DType::kUint32, {CeilDiv(columns, width), depth, width});
  uint32_t* const to = panels.mutable_values<uint32_t>().data();
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t i = 0; i < depth; ++i) {
      std::memcpy(&to[(column / width * depth + i) * width + column % width],
                  static_cast<const char*>(words) + 4 * (column * depth + i), 4);
    }
  }
  return panels;
}

std::vector<float> ZerosAsFloats(const ops::BlockFormat& format, const Tensor& zeros) {
  const ops::BlockRows rows = ops::BlockRows::Of(format, nullptr, nullptr, zeros.data(), zeros.dtype());
  std::vector<float> floats(zeros.size(0) * format.blocks());
  for (int64_t i = 0; i < std::ssize(floats); ++i) floats[i] = rows.Zero(i / format.blocks(), i % format.blocks());
  return floats;
}

void CompileBlockProduct(const Node& node, KernelBuilder& builder) {
  const FusedBlockMatMul& op = *node.As<FusedBlockMatMul>();
  const ops::BlockFormat& format = op.product.format;
  const Limits& limits = builder.limits();
  const int64_t columns = SizesOf(node.result()).back(), rows = CountOf(node.result()) / columns;
  const int64_t runs = CeilDiv(columns, LaneCount(limits)), blocks = format.blocks();
  // Neighbouring items of a GPU read neighbouring words, while each item of a CPU reads its own in order.
  const int64_t width = LaneCount(limits) * (limits.is_cpu ? 1 : runs);
  const auto packed = [&](int operand, int64_t depth) -> Argument {
    if (!node.operand(operand)) return Null();
    const Tensor& given = *node.operand(operand)->constant();
    return builder.Packed(operand, absl::StrCat("blocks ", operand, " ", format.bits, " ", depth, " ", width), [&] {
      return InPanels(operand == kBlockZeros ? ZerosAsFloats(format, given).data() : given.data(), columns, depth,
                      width);
    });
  };
  const int64_t tile_rows = rows == 1 ? 1 : (rows <= 4 ? 4 : 8), items = runs * CeilDiv(rows, tile_rows);
  // Too few items share out the blocks as well.
  constexpr int64_t kItemsPerUnit = 512;
  const int64_t wanted_parts = limits.is_cpu ? 1 : CeilDiv(kItemsPerUnit * limits.compute_units, items);
  const int64_t part_blocks = CeilDiv(blocks, wanted_parts), parts = CeilDiv(blocks, part_blocks);
  const int64_t rounded_floats = op.product.rounds_rows ? rows * format.depth : 0;
  builder.NeedScratch((rounded_floats + (parts > 1 ? parts * rows * columns : 0) + 1) * int64_t{sizeof(float)});

  const Program program = LaneProgram("block_product.cl", limits)
                              .Define("CODE_BITS", format.bits)
                              .Define("ROWS", tile_rows)
                              .Define("ACTIVATION", ScalarCode(op.activation.ToProgram(), {"sums"}, {"sums"}));
  builder.Describe(absl::StrCat("product of ", format.bits, "-bit blocks"));
  if (op.product.rounds_rows) {
    builder.Launch(
        program, "round_blocks", builder.Flat(rows * blocks),
        {Operand{kInput}, Scratch{}, rows, format.depth, format.block_size, ops::BlockMatMul::kLeastRounded});
  }
  builder.Launch(
      program, "block_product", builder.Flat(items * parts),
      {op.product.rounds_rows ? Argument(Scratch{}) : Operand{kInput}, packed(kWeights, format.code_bytes() / 4),
       packed(kBlockScales, blocks), packed(kBlockZeros, blocks), Operand{kBias}, Operand{kResidual}, Result{},
       Scratch{}, rounded_floats, rows, columns, format.depth, format.block_size, width, parts, part_blocks});
  if (parts == 1) return;
  builder.Launch(program, "add_block_parts", RunGrid(builder, rows, columns),
                 {Scratch{}, rounded_floats, Operand{kBias}, Operand{kResidual}, Result{}, rows, columns, parts});
}

void CompileUnpacking(const Node& node, KernelBuilder& builder) {
  const ops::BlockFormat& format = node.As<ops::UnpackBlocks>()->format;
  const bool packs_zeros = node.operand(2) && node.operand(2)->type().dtype == DType::kUint8;
  builder.Launch(Program("unpack_blocks.cl"), "unpack_blocks", builder.Flat(CountOf(node.result())),
                 {Operand{0}, Operand{1}, packs_zeros ? Operand{2} : Null(), packs_zeros ? Null() : Operand{2},
                  Result{}, CountOf(node.result()), format.depth, format.bits, format.block_size});
}

}  // namespace

KernelFamily BlockKernels() {
  return {{Ops<ops::BlockMatMul>(), MayFuseBlockMatMul},
          {Ops<FusedBlockMatMul>(), NeedsFloat, nullptr, CompileBlockProduct},
          {Ops<ops::UnpackBlocks>(), GivesFloats, nullptr, CompileUnpacking}};
}

}  // namespace graphopt::opencl
