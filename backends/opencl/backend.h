// The backend on a device whose limits are changed, which lets one device run the kernels meant for others.
#pragma once

#include <functional>

#include "backends/opencl/device/limits.h"
#include "graphopt/backends/opencl.h"

namespace graphopt::opencl {

std::shared_ptr<const Backend> BackendWithLimits(const OpenClOptions& options, std::function<void(Limits&)> adjust);

}  // namespace graphopt::opencl
