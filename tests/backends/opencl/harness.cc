#include "tests/backends/opencl/harness.h"

#include "backends/opencl/backend.h"

namespace graphopt::testing {

std::shared_ptr<const Backend> OpenClShaped(Shaped shape) {
  static std::map<Shaped, std::shared_ptr<const Backend>> backends;
  const auto adjust = [shape](opencl::Limits& limits) {
    limits.is_cpu = shape == Shaped::kLikeCpu;
    if (limits.is_cpu) return;
    const bool is_small = shape == Shaped::kLikeSmallGpu;
    limits.max_group_size = std::min<int64_t>(limits.max_group_size, is_small ? 32 : 256);
    limits.local_memory_bytes = std::min<int64_t>(limits.local_memory_bytes, is_small ? 16384 : 32768);
    limits.compute_units = is_small ? 1 : 16;
    limits.vector_width = 1;
  };
  if (!backends.contains(shape)) backends[shape] = opencl::BackendWithLimits({}, adjust);
  return backends[shape];
}

PlanSummary CheckOpenCl(const std::string& text, const KernelCheck& check, const std::vector<Shaped>& shapes) {
  std::vector<std::shared_ptr<const Backend>> backends(shapes.size());
  std::ranges::transform(shapes, backends.begin(), OpenClShaped);
  return CheckBackends(text, check, backends);
}

}  // namespace graphopt::testing
