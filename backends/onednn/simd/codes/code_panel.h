// The exact product of some rows of unsigned codes with one panel of signed ones.
#pragma once

#include <cstdint>

namespace graphopt::onednn {

// How codes are multiplied. A panel has, for each group of codes along the depth and each column, those codes.
enum class Dot : uint8_t {
  // Groups of four, by VNNI.
  kVnni,
  // Groups of four, for weights of which no two neighbours can take a sum past 16 bits.
  kSmallBytes,
  // Groups of two. The rows are int16.
  kShorts,
};

inline int64_t GroupOf(Dot dot) { return dot == Dot::kShorts ? 2 : 4; }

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

// Copies codes with the bits of `flip` inverted, into bytes or into int16.
void CopyCodes(const uint8_t* codes, int64_t count, uint8_t flip, bool widens, uint8_t* to);

}  // namespace graphopt::onednn
