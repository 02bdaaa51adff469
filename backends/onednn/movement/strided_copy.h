// A threaded copy between two arrays of any strides, with its loops chosen ahead of time.
#pragma once

#include <vector>

#include "graphopt/ir/dim.h"

namespace graphopt::onednn {

class StridedCopy {
 public:
  // Strides count elements. Those of the source may be zero or negative.
  StridedCopy(int64_t element_bytes, const Sizes& sizes, const Sizes& from_strides, const Sizes& to_strides,
              int threads);

  void operator()(const void* from, void* to) const;

 private:
  struct Loop {
    int64_t count = 1;
    // In bytes.
    int64_t from = 0;
    int64_t to = 0;
  };

  void CopyTile(const char* from, char* to, int64_t rows, int64_t columns) const;

  // What is contiguous in both arrays.
  int64_t run_bytes_;
  // The two innermost loops are cut into tiles, within which both arrays stay in the cache.
  Loop rows_;
  Loop columns_;
  int64_t tile_rows_;
  int64_t tile_columns_;
  // From the innermost outward, starting with the steps from tile to tile.
  std::vector<Loop> outer_;
  int64_t tiles_ = 1;
  int threads_;
};

}  // namespace graphopt::onednn
