#include "backends/opencl/codegen/loops.h"

namespace graphopt::opencl {

Loops MergeLoops(const Sizes& order, const Sizes& sizes, const std::vector<Sizes>& strides) {
  Loops loops{{}, std::vector<Sizes>(strides.size())};
  for (const int64_t axis : order) {
    if (sizes[axis] == 1) continue;
    bool continues = !loops.counts.empty();
    for (size_t i = 0; continues && i < strides.size(); ++i) {
      continues = loops.strides[i].back() == strides[i][axis] * sizes[axis];
    }
    if (!continues) loops.counts.push_back(1);
    loops.counts.back() *= sizes[axis];
    for (size_t i = 0; i < strides.size(); ++i) {
      loops.strides[i].resize(loops.counts.size());
      loops.strides[i].back() = strides[i][axis];
    }
  }
  return loops;
}

}  // namespace graphopt::opencl
