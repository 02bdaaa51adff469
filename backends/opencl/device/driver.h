// OpenCL's C interface, with owners for its handles and a Status for its error codes.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <vector>

#include "backends/opencl/device/limits.h"
#include "graphopt/backends/opencl.h"

namespace graphopt::opencl {

template <typename Handle>
using Shared = std::shared_ptr<std::remove_pointer_t<Handle>>;

// A driver is loaded later than a static backend is made, and so shuts down before that is destroyed. Call this after
// the driver may have loaded more of itself: DriverIsGone then holds from before any of that shuts down.
void WatchForExit();
// That, or this process is a fork of the one that loaded the driver.
bool DriverIsGone();
// There any call of the driver could wait for ever.
absl::Status CheckNotForked();
// Keeps it within reach, so that a leak checker reports only what was lost.
void Abandon(const void* handle);

// Once the driver is gone, `release` is left out.
template <typename Handle, typename Release>
Shared<Handle> Own(Handle handle, const Release& release) {
  return {handle, [release = std::decay_t<Release>(release)](Handle done) {
            DriverIsGone() ? Abandon(done) : void(release(done));
          }};
}

// `action` completes "the OpenCL driver failed to".
absl::Status Check(cl_int code, std::string_view action);

absl::StatusOr<Shared<cl_kernel>> MakeKernel(cl_program program, const std::string& name);

struct FoundDevice {
  cl_device_id id;
  OpenClDevice description;
  // Tells apart the devices and drivers that may build a program differently.
  std::string identity;
  std::string build_options;
  Limits limits;
};

// As OpenClDevices().
absl::StatusOr<std::vector<FoundDevice>> FindDevices();

// As OpenClOptions::device.
absl::StatusOr<FoundDevice> ChooseDevice(std::string_view choice);

}  // namespace graphopt::opencl
