// The exact product of some rows of unsigned codes with one panel of signed ones.
#pragma once

#include <array>
#include <cstdint>

namespace graphopt::onednn {

// How codes are multiplied. A panel has, for each group of four codes along the depth and each column, those four.
enum class Dot : uint8_t {
  kVnni,
  // Each two neighbouring products must add up within 16 bits.
  kBytes,
  // Slower, for any codes. The rows are those of WidenCodes.
  kShorts,
};

// Two codes times two weights fit 16 bits if the codes add up to no more than the first, or the weights to no more
// than the second in magnitude.
inline constexpr int kLargestCodePair = 256;
inline constexpr int kLargestWeightPair = 128;

// A group that is left out of its row, and multiplied on its own.
struct LargeGroup {
  int32_t row;
  int32_t group;
  // The first and the third, then the second and the fourth.
  std::array<int16_t, 4> codes;
};

// sums = left * panel + offsets - zero * column_sums, for whole vectors of columns. They wrap around.
struct CodePanelProduct {
  Dot dot;
  int64_t rows;
  // At most PanelColumns().
  int64_t columns;
  int64_t groups;
  const uint8_t* left;
  int64_t left_bytes;
  const int8_t* panel;
  // Null, or the panel that is fetched into the cache meanwhile.
  const int8_t* next_panel;
  const int32_t* offsets;
  const int32_t* column_sums;
  int32_t zero;
  int32_t* sums;
  int64_t sums_stride;
  const LargeGroup* large_groups;
  int64_t num_large_groups;
};

void MultiplyCodePanel(const CodePanelProduct& product);

// sums += offsets - zero * column_sums - row_sums * column_zeros, in whole vectors. Either half may be null.
struct SumCorrection {
  int64_t rows;
  int64_t columns;
  const int32_t* offsets;
  const int32_t* column_sums;
  int32_t zero;
  const int32_t* row_sums;
  const int32_t* column_zeros;
};
void CorrectSums(const SumCorrection& correction, int32_t* sums, int64_t stride);

// Rows of whole groups that lie side by side. Each code is taken with the bits of `flip` inverted.
struct CodeRows {
  const uint8_t* codes;
  int64_t rows;
  int64_t groups;
  uint8_t flip;
};

void CopyCodes(const CodeRows& rows, uint8_t* to);
// As int16, with each group in the order of a LargeGroup.
void WidenCodes(const CodeRows& rows, uint8_t* to);
// Copies them less `shift`, with zeros for the groups that are then negative or too large for Dot::kBytes. Those go to
// `large`. Returns their number, or gives up with -1 if there are more than `most`.
int64_t SplitCodes(const CodeRows& rows, uint8_t shift, uint8_t* to, LargeGroup* large, int64_t most);

}  // namespace graphopt::onednn
