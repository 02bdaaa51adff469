// The product of some rows with one panel of weights that are quantized by blocks.
#pragma once

#include "backends/onednn/simd/panel.h"

namespace graphopt::onednn {

// A panel always has PanelColumns(). For each block it has a row of scales, a row of zero points if there are any, and
// rows of 32-bit words, each of which holds the next codes of its column.
struct BlockPanelFormat {
  enum class Zeros : uint8_t { kUsual, kBytes, kFloats };

  // 4 or 8.
  int64_t bits;
  int64_t block_size;
  int64_t blocks;
  Zeros zeros;

  // These count the bytes of one column in one block.
  int64_t header_bytes() const { return zeros == Zeros::kUsual ? 4 : (zeros == Zeros::kBytes ? 5 : 8); }
  int64_t block_bytes() const { return header_bytes() + block_size * bits / 8; }
  int64_t depth() const { return blocks * block_size; }
  // Of a row that RoundRow gives.
  int64_t rounded_floats() const { return depth() / 4 + 2 * blocks; }
};

// The rows that are multiplied at a time.
inline constexpr int64_t kBlockTileRows = 4;

// Rounds each block of a row to int8, and notes its scale and its sum. Past `count` elements, the row is zeros.
void RoundRow(const BlockPanelFormat& format, const float* row, int64_t count, float* rounded);

// The left rows are those of RoundRow.
void MultiplyRoundedRows(const BlockPanelFormat& format, const PanelProduct& product, bool has_vnni);
// The left rows are floats, as long as the format's depth. The weights are dequantized in registers for each tile.
void MultiplyFloatRows(const BlockPanelFormat& format, const PanelProduct& product);

// Gives `blocks` blocks, which start at `panel`, as a panel of floats with this many columns.
void UnpackPanel(const BlockPanelFormat& format, const void* panel, int64_t blocks, int64_t columns, float* floats);

}  // namespace graphopt::onednn
