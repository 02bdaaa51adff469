// Holds the OpenCL backend against the reference interpreter.
#pragma once

#include "backends/opencl/device/limits.h"
#include "tests/backends/harness.h"

namespace graphopt::testing {

// The first device, taken to have the limits of a CPU, of a GPU, or of a small GPU. The last flushes denormals, its
// kernels allow smaller groups than it does, and its grids are short. GRAPHOPT_SMALL_GPU makes every GPU that one.
enum class Shaped : uint8_t { kLikeCpu, kLikeGpu, kLikeSmallGpu };
std::shared_ptr<const Backend> OpenClShaped(Shaped shape);

inline const std::vector<Shaped> kGpuAndCpu = {Shaped::kLikeGpu, Shaped::kLikeCpu};

// A graph that may use the ops of the domain "graphopt".
inline std::string WithOwnOps(std::string_view graph) {
  return absl::StrCat(R"(<ir_version: 10, opset_import: ["": )", kLatestOpset, R"(, "graphopt": 1]> )", graph);
}

// As CheckOnednn. Each shape costs the driver further builds, so name only those for which the kernel differs.
PlanSummary CheckOpenCl(const std::string& text, const KernelCheck& check = {},
                        const std::vector<Shaped>& shapes = {Shaped::kLikeGpu});

}  // namespace graphopt::testing
