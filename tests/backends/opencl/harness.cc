#include "tests/backends/opencl/harness.h"

#include <cstdlib>

#include "backends/opencl/backend.h"
#include "tests/backends/opencl/watched_driver.h"

namespace graphopt::testing {

std::shared_ptr<const Backend> OpenClShaped(Shaped shape) {
  if (shape == Shaped::kLikeGpu && std::getenv("GRAPHOPT_SMALL_GPU")) shape = Shaped::kLikeSmallGpu;
  static std::map<Shaped, std::shared_ptr<const Backend>> backends;
  const auto adjust = [shape](opencl::Limits& limits) {
    limits.is_cpu = shape == Shaped::kLikeCpu;
    if (limits.is_cpu) return;
    const bool is_small = shape == Shaped::kLikeSmallGpu;
    limits.max_group_size = std::min<int64_t>(limits.max_group_size, is_small ? 64 : 256);
    limits.local_memory_bytes = std::min<int64_t>(limits.local_memory_bytes, is_small ? 16384 : 32768);
    limits.compute_units = is_small ? 1 : 16;
    limits.vector_width = 1;
    if (!is_small) return;
    limits.max_groups = kStrictGroups;
    limits.flushes_denormals = true;
    limits.has_sub_groups = false;
    MakeNextContextStrict();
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
