// The product of some rows with one panel of a packed matrix: the inner loop of matrix products, 1x1 and Winograd
// convolutions and attention.
#pragma once

#include <cstdint>

#include "backends/onednn/elementwise/epilogue.h"
#include "backends/onednn/simd/fetch_queue.h"
#include "backends/onednn/simd/pairs.h"
#include "graphopt/ir/dtype.h"

namespace graphopt::onednn {

// The rows that are multiplied at a time; fewer are slower.
inline constexpr int64_t kPanelRows = 6;

// Floats in a vector of this CPU.
int64_t VectorLanes();
// The most columns that a panel has.
int64_t PanelColumns();

// A panel is a row-major matrix of `depth` rows, each padded with zeros to whole vectors. This copies one out of
// `matrix`, which need not be aligned even for a float, and scales it. Strides count floats.
void PackPanel(const void* matrix, int64_t row_stride, int64_t column_stride, int64_t depth, int64_t columns,
               float scale, float* panel);

// Of bfloat16, float16 and float32, the first that holds each of these floats exactly. They need not be aligned.
DType NarrowestExactType(const void* floats, int64_t count);
// Between floats and bfloat16 or float16, in whole vectors.
void NarrowPanel(const float* panel, int64_t count, DType type, void* narrow);
void WidenPanel(const void* narrow, int64_t count, DType type, float* panel);

// These round to bfloat16, and put two neighbours along the depth into the place of one float. An odd depth gets a 0.
void PairPanel(const float* panel, int64_t depth, int64_t width, void* pairs);
void PairRows(const float* rows, int64_t stride, int64_t count, int64_t depth, float* pairs);

// `count` elements of a panel of `type` that lie `stride` apart, as floats.
void ReadColumn(const void* top, DType type, int64_t stride, int64_t count, float* floats);

// result = activation(left * panel + bias + addend).
struct PanelProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const float* left;
  int64_t left_stride;
  const void* panel;
  float* result;
  int64_t result_stride;
  // Null, or one for each column.
  const float* bias = nullptr;
  // Null, or laid out like the result, which it may be.
  const float* addend = nullptr;
  const Epilogue* epilogue = &kNoEpilogue;
  // Null, or the panel that comes next, which is fetched into the cache meanwhile.
  const void* next_panel = nullptr;
  // Null, or other memory, of which one step is fetched for each kPanelRows rows.
  FetchQueue* fetches = nullptr;
  // From one element of a row of `left` to the next.
  int64_t left_step = 1;
  // Or bfloat16 or float16, which are widened in registers.
  DType panel_type = DType::kFloat32;
  // A row of `left` may be several runs of `depth` elements, this far apart. The panel then is of floats, and has
  // rows for all of them.
  int64_t taps = 1;
  int64_t tap_step = 0;
  // With pairs, both factors are made of them, and `depth` counts them.
  Pairs pairs = Pairs::kNone;
  // So many products share the fetching of the next panel. This one's piece starts at `next_panel`.
  int64_t next_parts = 1;
};

void MultiplyPanel(const PanelProduct& product);

}  // namespace graphopt::onednn
