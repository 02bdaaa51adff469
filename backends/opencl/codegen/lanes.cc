#include "backends/opencl/codegen/lanes.h"

#include "backends/opencl/codegen/tiling.h"

namespace graphopt::opencl {

Program LaneProgram(std::string_view file, const Limits& limits) {
  return Program(file).Define("LANES", LaneCount(limits));
}

Grid RunGrid(const KernelBuilder& builder, int64_t rows, int64_t length) {
  return builder.Flat(rows * CeilDiv(length, LaneCount(builder.limits())));
}

Team::Team(const Limits& limits, int64_t length) : limits_(limits) {
  if (!limits.is_cpu && length > 16) size_ = limits.GroupSize(length <= 1024 ? 32 : 256);
}

Grid Team::GridOver(int64_t lines) const {
  // A CPU's threads take whole groups, and a line is much work.
  const int64_t group = size_ > 1 ? size_ : limits_.GroupSize(limits_.is_cpu ? 4 : 64);
  return {{lines * size_, 1, 1}, {group, 1, 1}};
}

}  // namespace graphopt::opencl
