// The backend for GPUs and every other OpenCL 1.2 device.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graphopt/lowering/backend.h"

namespace graphopt {

struct OpenClDevice {
  std::string name;
  std::string platform;
  // "GPU", "CPU" or "accelerator".
  std::string kind;
  int64_t memory_bytes = 0;
};

// The devices of all drivers, GPUs first. Fails if there is none, or if the library was built without OpenCL.
absl::StatusOr<std::vector<OpenClDevice>> OpenClDevices();

struct OpenClOptions {
  // A position in OpenClDevices(), or a part of a device's name, platform or kind in any case. Empty for the first.
  std::string device;
  // Where built programs are kept; nowhere if empty. By default graph-opt/opencl in the user's cache folder.
  std::optional<std::filesystem::path> cache_folder;
};

// The one that this OpenClOptions::device stands for.
absl::StatusOr<OpenClDevice> FindOpenClDevice(std::string_view device);

// This costs nothing. The device is opened when a model is first compiled, which fails if that does.
std::shared_ptr<const Backend> OpenClBackend(const OpenClOptions& options = {});

}  // namespace graphopt
