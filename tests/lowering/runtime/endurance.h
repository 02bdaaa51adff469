// Watches the memory of an executable that is used for a long time.
#pragma once

#include <cstdint>
#include <memory>

#include "graphopt/lowering/backend.h"

namespace graphopt::testing {

// What the process holds, in bytes.
struct Footprint {
  int64_t heap = 0;
  // This also has generated code and mappings, but is coarse.
  int64_t resident = 0;
};

// These give what is added after a warm-up, for a model with layers of several kinds, and skip the test where a
// sanitizer has replaced the heap.

// Some of the runs are profiled, and some fail.
Footprint GrowthOverRuns(const std::shared_ptr<const Backend>& backend, int runs);
// The warm-up is `shapes_before` of the same kind, and no shape comes twice.
Footprint GrowthOverShapes(const std::shared_ptr<const Backend>& backend, int max_plans, int shapes_before, int shapes);

// Checks 100,000 runs and 1,000 shapes, and prints the figures.
void Soak(const std::shared_ptr<const Backend>& backend);

}  // namespace graphopt::testing
