// What a device allows, which tile and work-group sizes follow.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace graphopt::opencl {

struct Limits {
  // A CPU runs the items of a work-group one after another, and its local memory is ordinary memory. So it wants few
  // items that each work on long vectors, where a GPU wants many that share tiles.
  bool is_cpu = false;
  int64_t compute_units = 1;
  // Of all items in a work-group, and along each of its first two axes. A kernel may allow fewer.
  int64_t max_group_size = 1;
  // Along each axis of one launch. OpenCL has no query for it, and some GPUs take no more.
  int64_t max_groups = 65535;
  int64_t local_memory_bytes = 0;
  // Whether its arithmetic takes denormal floats for zeros.
  bool flushes_denormals = false;
  // Whether OpenCL C 1.2 has sub-groups here, which takes Intel's form of the extension.
  bool has_sub_groups = false;
  // The floats in a native vector.
  int64_t vector_width = 1;
  int64_t max_buffer_bytes = 0;
  int64_t memory_bytes = 0;

  // The largest power of two up to `wanted` that a work-group may have.
  int64_t GroupSize(int64_t wanted) const {
    return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::min(wanted, max_group_size))));
  }
};

}  // namespace graphopt::opencl
