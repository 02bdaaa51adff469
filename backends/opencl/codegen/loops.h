// Loops over a box of elements that lies in several arrays.
#pragma once

#include <vector>

#include "backends/opencl/codegen/kernel_builder.h"
#include "backends/rounding.h"

namespace graphopt::opencl {

// From the outermost inward.
struct Loops {
  Sizes counts;
  // For each array, its stride in each loop.
  std::vector<Sizes> strides;
};

// As few loops as walk the axes of `order`, outermost first. `sizes` and each of `strides` go by axis. A single element
// needs none.
Loops MergeLoops(const Sizes& order, const Sizes& sizes, const std::vector<Sizes>& strides);

// How many neighbours in a row of `length` one item takes: one on a GPU, whose items then read side by side.
inline int64_t SpanOf(int64_t length, const Limits& limits) {
  return limits.is_cpu ? std::min<int64_t>(length, 512) : 1;
}

// An item for each span of each row. See span.cl.
inline Grid SpanGrid(int64_t rows, int64_t length, const KernelBuilder& b) {
  return b.Flat(rows * CeilDiv(length, SpanOf(length, b.limits())));
}

}  // namespace graphopt::opencl
