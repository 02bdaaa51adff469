// One threaded pass over the operands and results of an elementwise node. It turns broadcasting, layouts and element
// types into runs of adjacent lanes, which are all that a computation has to deal with.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "graphopt/lowering/backend.h"

namespace graphopt::onednn {

// Computes `count` lanes of each output. Output 0 may be the memory of an input.
struct Computation {
  std::string name;
  std::function<void(const void* const* inputs, void* const* outputs, int64_t count, void* scratch)> run;
  int64_t scratch_bytes = 0;
};

// Between the elements of a tensor and lanes; empty if they are the same.
using Conversion = std::function<void(const void* from, int64_t count, void* to)>;

struct LaneFormat {
  // 4 or 8.
  int64_t bytes;
  Conversion (*reader)(DType);
  Conversion (*writer)(DType);
  // Whether an input that is the same throughout a run may be given as one lane.
  bool takes_uniform;
};

// `compile` is told which inputs come as one lane. The node has the layouts of ElementwiseLayouts.
Kernel SweepKernel(const Node& node, const LaneFormat& format, const std::vector<bool>& is_read, int threads,
                   absl::FunctionRef<Computation(const std::vector<bool>& is_uniform)> compile);

}  // namespace graphopt::onednn
