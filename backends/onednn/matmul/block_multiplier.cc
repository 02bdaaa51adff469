#include "backends/onednn/matmul/block_multiplier.h"

#include <cstring>

#include "backends/onednn/elementwise/instruction_set.h"
#include "backends/onednn/matmul/multiplier.h"
#include "backends/onednn/simd/transpose.h"
#include "ir/support/pages.h"
#include "ir/types/spill.h"
#include "lowering/fusion/fused_ops.h"

namespace graphopt::onednn {
namespace {

using Zeros = BlockPanelFormat::Zeros;

// Codes of 2 bits are kept in 4.
BlockPanelFormat PanelFormatOf(const ops::BlockFormat& format, const Value* zeros) {
  Zeros kind = format.bits == 2 ? Zeros::kBytes : Zeros::kUsual;
  if (zeros && zeros->type().dtype != DType::kUint8) kind = Zeros::kFloats;
  if (zeros && zeros->type().dtype == DType::kUint8) kind = Zeros::kBytes;
  return {std::max<int64_t>(format.bits, 4), format.block_size, format.blocks(), kind};
}

void PackBlockPanel(const ops::BlockRows& rows, const BlockPanelFormat& format, int64_t first, int64_t count,
                    uint8_t* panel) {
  const int64_t width = PanelColumns(), words = format.block_size * format.bits / 32;
  const ops::BlockFormat wider{rows.format.depth, format.bits, format.block_size};
  const uint8_t* codes = rows.codes + first * rows.format.code_bytes();
  std::vector<uint8_t> widened(format.bits == rows.format.bits ? 0 : count * wider.code_bytes());
  for (int64_t i = 0; i < 2 * std::ssize(widened); ++i) wider.SetCode(widened.data(), i, rows.format.CodeAt(codes, i));
  if (!widened.empty()) codes = widened.data();
  for (int64_t block = 0; block < format.blocks; ++block, panel += format.block_bytes() * width) {
    for (int64_t column = 0; column < count; ++column) {
      std::memcpy(panel + 4 * column, &rows.scales[(first + column) * format.blocks + block], 4);
      const float zero = format.zeros == Zeros::kUsual ? 0 : rows.Zero(first + column, block);
      if (format.zeros == Zeros::kBytes) panel[4 * width + column] = static_cast<uint8_t>(zero);
      if (format.zeros == Zeros::kFloats) std::memcpy(panel + 4 * (width + column), &zero, 4);
    }
    TransposeWords(codes + 4 * block * words, format.blocks * words, panel + format.header_bytes() * width, width,
                   words, count);
  }
}

Tensor PackBlockPanels(const ops::BlockFormat& given, const BlockMultiplier::Operands& operands,
                       const CompileContext& context) {
  const Tensor &codes = *operands.codes->constant(), &scales = *operands.scales->constant();
  const Tensor zeros = operands.zeros ? *operands.zeros->constant() : Tensor();
  const int64_t width = PanelColumns(), columns = codes.size(0);
  const std::string form = FormOf("blocks", {given.depth, given.bits, given.block_size, width});
  return context.weights.Get(codes, form + IdentityOf(scales) + IdentityOf(zeros), [&] {
    const BlockPanelFormat format = PanelFormatOf(given, operands.zeros);
    const ops::BlockRows rows = ops::BlockRows::Of(given, codes.data(), scales.data(), zeros.data(), zeros.dtype());
    Tensor packed =
        AllocateAligned(DType::kUint8, {CeilDiv(columns, width), format.blocks * format.block_bytes() * width});
    uint8_t* const panels = packed.mutable_values<uint8_t>().data();
    ParallelFor(ThreadsFor(codes.num_bytes(), context.threads), packed.size(0), [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i)
        PackBlockPanel(rows, format, i * width, std::min(width, columns - i * width), panels + i * packed.size(1));
    });
    ReleasePages(scales), ReleasePages(zeros);
    return packed;
  });
}

}  // namespace

BlockMultiplier::BlockMultiplier(const ops::BlockMatMul& op, int64_t rows, const Operands& operands, Epilogue epilogue,
                                 int shares, const CompileContext& context, std::string_view role)
    : depth_(op.format.depth),
      columns_(operands.codes->constant()->size(0)),
      has_bias_(operands.has_bias),
      has_residual_(operands.has_residual),
      epilogue_(std::move(epilogue)),
      format_(PanelFormatOf(op.format, operands.zeros)),
      way_(op.rounds_rows ? Way::kRounded : (rows <= kBlockTileRows ? Way::kInRegisters : Way::kUnpacked)),
      has_vnni_(NarrowInstructionsFor(VectorLanes()).vnni),
      block_bytes_(format_.block_bytes() * PanelColumns()),
      packed_(context.weights.Once(role, [&] { return PackBlockPanels(op.format, operands, context); })),
      panels_(static_cast<const char*>(packed_->data())) {
  // A block of rows stays in the second-level cache, unless too few would then share each unpacked weight.
  constexpr int64_t kCachedFloats = int64_t{64} << 10U, kFewestRows = 48, kSlabDepth = 512;
  if (way_ == Way::kRounded) row_floats_ = format_.rounded_floats();
  if (way_ == Way::kInRegisters && format_.depth() != depth_) row_floats_ = format_.depth();
  if (way_ == Way::kUnpacked) slab_blocks_ = EvenPart(format_.blocks, CeilDiv(kSlabDepth, format_.block_size), 1);
  const int64_t most_rows = std::max(kCachedFloats / (row_floats_ > 0 ? row_floats_ : depth_), kFewestRows);
  grid_ = TaskGrid({rows, columns_, most_rows, way_ == Way::kUnpacked ? kPanelRows : kBlockTileRows, PanelColumns()},
                   shares);
  scratch_floats_ =
      RoundUp(grid_.block_rows() * row_floats_ + slab_blocks_ * format_.block_size * PanelColumns(), kBufferAlignment);
}

std::string BlockMultiplier::implementation() const {
  return absl::StrCat("panels of ", format_.bits, "-bit blocks", way_ == Way::kRounded ? ", rows rounded to int8" : "");
}

void BlockMultiplier::PrepareRows(const float* rows, int64_t count, float* prepared) const {
  for (; count > 0; --count, rows += depth_, prepared += row_floats_) {
    if (way_ == Way::kRounded) {
      RoundRow(format_, rows, depth_, prepared);
    } else {
      std::fill(std::copy_n(rows, depth_, prepared), prepared + row_floats_, 0.0F);
    }
  }
}

void BlockMultiplier::MultiplyUnpacked(PanelProduct product, float* floats) const {
  const auto* blocks = static_cast<const char*>(std::exchange(product.panel, floats));
  product.next_panel = nullptr;
  for (int64_t first = 0; first < depth_; first += product.depth, blocks += slab_blocks_ * block_bytes_) {
    product.depth = std::min(slab_blocks_ * format_.block_size, depth_ - first);
    product.epilogue = first + product.depth == depth_ ? &epilogue_ : &kNoEpilogue;
    UnpackPanel(format_, blocks, CeilDiv(product.depth, format_.block_size), product.columns, floats);
    MultiplyPanel(product);
    product.left += product.depth;
    product.bias = nullptr;
    product.addend = product.result;
  }
}

void BlockMultiplier::RunShare(const Buffers& buffers, Claims& claims, int share, Claims::Whose whose,
                               const void* last_fetch) const {
  float* const scratch = static_cast<float*>(buffers.scratch) + share * scratch_floats_;
  grid_.ForEachTask(claims, share, whose, [&](const TaskGrid::Task& task) {
    const float* const rows = buffers.operand(kInput) + task.row * depth_;
    if (row_floats_ > 0 && task.starts_block) PrepareRows(rows, task.rows, scratch);
    const int64_t place = task.row * columns_ + task.column;
    const PanelProduct product{.rows = task.rows,
                               .columns = task.columns,
                               .left = row_floats_ > 0 ? scratch : rows,
                               .left_stride = row_floats_ > 0 ? row_floats_ : depth_,
                               .panel = PanelAt(task.panel),
                               .result = buffers.result() + place,
                               .result_stride = columns_,
                               .bias = has_bias_ ? buffers.operand(kBias) + task.column : nullptr,
                               .addend = has_residual_ ? buffers.operand(kResidual) + place : nullptr,
                               .epilogue = &epilogue_,
                               .next_panel = task.is_last ? last_fetch : PanelAt(grid_.PanelAfter(task.panel))};
    if (way_ == Way::kRounded) return MultiplyRoundedRows(format_, product, has_vnni_);
    way_ == Way::kInRegisters ? MultiplyFloatRows(format_, product) : MultiplyUnpacked(product, scratch);
  });
}

}  // namespace graphopt::onednn
