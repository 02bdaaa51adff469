// For kernels whose result may be some of the channels of a wider image, and so have gaps between its pixels.
#pragma once

#include "backends/onednn/parallel.h"
#include "graphopt/ir/graph.h"

namespace graphopt::onednn {

// Answers for KernelRow::takes_part. The first is for a fused convolution that goes by PixelStride, and the second for
// a Resize or a Pad that has a RowWriter.
bool SpacesPixels(const Node& node, const Value& part, int64_t axis);
bool SpacesRowsOfPixels(const Node& node, const Value& part, int64_t axis);

// For an image with channels last: the floats from one pixel to the next in the memory that its producer writes to.
int64_t PixelStride(const Value* value);

// Gives a kernel that makes its result one contiguous row at a time a place for each row, and moves it on from there if
// the result has gaps.
class RowWriter {
 public:
  RowWriter(const Value* result, int64_t row_bytes);

  // What each thread needs.
  int64_t scratch_bytes() const { return pixel_bytes_ == 0 ? 0 : RoundUp(row_bytes_, 64); }
  char* Open(char* result, int64_t row, char* scratch) const {
    return pixel_bytes_ == 0 ? result + row * row_bytes_ : scratch;
  }
  void Close(char* result, int64_t row, const char* scratch) const;

 private:
  int64_t row_bytes_;
  // Both 0 if the rows are written where they belong.
  int64_t pixel_bytes_ = 0;
  int64_t stride_bytes_ = 0;
};

}  // namespace graphopt::onednn
