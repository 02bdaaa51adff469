// Copies plain elements between two arrays of any strides.
#pragma once

#include <cstdint>
#include <cstring>

#include "absl/types/span.h"

namespace graphopt {

// Strides count elements.
inline void CopyBox(const char* from, absl::Span<const int64_t> from_strides, char* to,
                    absl::Span<const int64_t> to_strides, absl::Span<const int64_t> sizes, int64_t element_bytes) {
  // The last axes that are contiguous on both sides are one run.
  int64_t run = 1;
  for (; !sizes.empty(); sizes.remove_suffix(1)) {
    const size_t axis = sizes.size() - 1;
    if (sizes[axis] == 0) return;
    if (sizes[axis] != 1 && (from_strides[axis] != run || to_strides[axis] != run)) break;
    run *= sizes[axis];
  }
  const auto copy = [&](const auto& self, size_t axis, int64_t source, int64_t target) -> void {
    if (axis == sizes.size()) {
      std::memcpy(to + target * element_bytes, from + source * element_bytes, run * element_bytes);
      return;
    }
    for (int64_t i = 0; i < sizes[axis]; ++i)
      self(self, axis + 1, source + i * from_strides[axis], target + i * to_strides[axis]);
  };
  copy(copy, 0, 0, 0);
}

}  // namespace graphopt
