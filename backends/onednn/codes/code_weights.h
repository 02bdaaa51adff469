// The weights of a dense CodeProduct, packed.
#pragma once

#include "backends/onednn/codes/code_ops.h"
#include "backends/onednn/simd/codes/code_panel.h"

namespace graphopt::onednn {

// A constant of one element or one for each channel, or zeros for null, filled up to `length`.
std::vector<int32_t> IntsPerChannel(const Value* constant, int64_t channels, int64_t length);

// They are signed, and their depth runs through the taps, and within each through the channels.
struct CodeWeights {
  // oneDNN's kernel multiplies so many rows by a panel of so many columns.
  static constexpr int64_t kTileRows = 64;
  static constexpr int64_t kTileColumns = 128;

  CodeWeights(const Node& node, const CompileContext& context);

  const int8_t* PanelAt(int64_t column) const { return panels + column / panel_columns * panel_bytes; }

  int64_t columns;
  int64_t depth;
  // A multiple of four.
  int64_t padded_depth;
  bool has_vnni;
  // Whether any codes can be multiplied by these as they are, by VNNI or since the weights are small.
  bool takes_any_codes;
  // If oneDNN multiplies: its kernel, whose operands are the rows and a panel.
  std::optional<Kernel> tiles;
  int64_t panel_columns;
  int64_t panel_bytes;
  Tensor packed;
  const int8_t* panels;
  // These have an element for each column of whole panels. There are no zero points if all are 0.
  const int32_t* sums;
  std::vector<int32_t> offsets;
  std::vector<int32_t> zeros;
};

}  // namespace graphopt::onednn
