// The host's half of span.cl: programs in which a work-item takes some neighbours in a row.
#pragma once

#include "backends/opencl/codegen/kernel_builder.h"
#include "backends/rounding.h"

namespace graphopt::opencl {

// How many neighbours in a row of `length` one item takes: one on a GPU, whose items then read side by side.
inline int64_t SpanOf(int64_t length, const Limits& limits) {
  return limits.is_cpu ? std::min<int64_t>(length, 512) : 1;
}

// An item for each span of each row. See span.cl.
inline Grid SpanGrid(int64_t rows, int64_t length, const KernelBuilder& b) {
  return b.Flat(rows * CeilDiv(length, SpanOf(length, b.limits())));
}

}  // namespace graphopt::opencl
