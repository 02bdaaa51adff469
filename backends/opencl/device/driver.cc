#include "backends/opencl/device/driver.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "ir/support/guard.h"

namespace graphopt {
namespace opencl {
namespace {

std::atomic<bool> is_exiting = false;
// Set in the child of a process that has used the driver, whose threads are then gone.
std::atomic<bool> is_forked = false;

template <typename T>
T Info(cl_device_id device, cl_device_info name) {
  T value{};
  clGetDeviceInfo(device, name, sizeof value, &value, nullptr);
  return value;
}

template <typename Getter, typename Handle>
std::string Text(Getter get, Handle handle, cl_uint name) {
  size_t size = 0;
  get(handle, name, 0, nullptr, &size);
  std::string text(size, '\0');
  get(handle, name, size, text.data(), nullptr);
  return std::string(absl::StripAsciiWhitespace(std::string_view(text).substr(0, text.find('\0'))));
}

FoundDevice Describe(cl_platform_id platform, cl_device_id id) {
  const auto type = Info<cl_device_type>(id, CL_DEVICE_TYPE);
  const bool is_gpu = (type & CL_DEVICE_TYPE_GPU) != 0;
  const bool is_cpu = !is_gpu && (type & CL_DEVICE_TYPE_CPU) != 0;
  const auto item_sizes = Info<std::array<size_t, 16>>(id, CL_DEVICE_MAX_WORK_ITEM_SIZES);
  const auto group_size = std::min({Info<size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE), item_sizes[0], item_sizes[1]});
  const auto bytes = [&](cl_device_info name) { return static_cast<int64_t>(Info<cl_ulong>(id, name)); };
  const auto floats = Info<cl_device_fp_config>(id, CL_DEVICE_SINGLE_FP_CONFIG);
  FoundDevice found{id};
  found.limits = {
      .is_cpu = is_cpu,
      .compute_units = Info<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS),
      .max_group_size = std::max<int64_t>(static_cast<int64_t>(group_size), 1),
      .local_memory_bytes = bytes(CL_DEVICE_LOCAL_MEM_SIZE),
      .flushes_denormals = (floats & CL_FP_DENORM) == 0,
      .has_sub_groups = absl::StrContains(Text(clGetDeviceInfo, id, CL_DEVICE_EXTENSIONS), "cl_intel_subgroups"),
      .vector_width = std::max<int64_t>(Info<cl_uint>(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT), 1),
      .max_buffer_bytes = bytes(CL_DEVICE_MAX_MEM_ALLOC_SIZE),
      .memory_bytes = bytes(CL_DEVICE_GLOBAL_MEM_SIZE)};
  found.description = {Text(clGetDeviceInfo, id, CL_DEVICE_NAME), Text(clGetPlatformInfo, platform, CL_PLATFORM_NAME),
                       is_gpu ? "GPU" : (is_cpu ? "CPU" : "accelerator"), found.limits.memory_bytes};
  found.identity = absl::StrCat(found.description.name, "\n", Text(clGetDeviceInfo, id, CL_DEVICE_VERSION), "\n",
                                Text(clGetDeviceInfo, id, CL_DRIVER_VERSION), "\n",
                                Text(clGetPlatformInfo, platform, CL_PLATFORM_VERSION));
  found.build_options = "-cl-std=CL1.2 -w";
  // Without this a quotient may be 2.5 ulp off, which Floor and Cast would show.
  if ((floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0) {
    found.build_options += " -cl-fp32-correctly-rounded-divide-sqrt";
  }
  return found;
}

}  // namespace

void WatchForExit() {
  std::atexit([] { is_exiting = true; });
}

bool DriverIsGone() { return is_exiting || is_forked; }

absl::Status CheckNotForked() {
  if (!is_forked) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "OpenCL does not work in a process that was forked after it was used; start the process anew, as \"spawn\" does");
}

void Abandon(const void* handle) {
  static absl::NoDestructor<std::mutex> mutex;
  static absl::NoDestructor<std::vector<const void*>> handles;
  const std::scoped_lock lock(*mutex);
  handles->push_back(handle);
}

absl::Status Check(cl_int code, std::string_view action) {
  if (code == CL_SUCCESS) return absl::OkStatus();
  const std::string failure = absl::StrCat("the OpenCL driver failed to ", action, " (error ", code, ")");
  if (code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_RESOURCES || code == CL_OUT_OF_HOST_MEMORY) {
    return absl::ResourceExhaustedError(failure + " for lack of memory; use smaller inputs or another device");
  }
  return absl::UnavailableError(failure + "; try another device or backend");
}

absl::StatusOr<Shared<cl_kernel>> MakeKernel(cl_program program, const std::string& name) {
  cl_int code = CL_SUCCESS;
  cl_kernel kernel = clCreateKernel(program, name.c_str(), &code);
  ABSL_RETURN_IF_ERROR(Check(code, "find the kernel " + name));
  return Own(kernel, clReleaseKernel);
}

absl::StatusOr<std::vector<FoundDevice>> FindDevices() {
  ABSL_RETURN_IF_ERROR(CheckNotForked());
  [[maybe_unused]] static const int kOnce = pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
  // Some drivers do not expect their first calls from two threads at once.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  cl_uint count = 0;
  if (clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0) {
    return absl::UnavailableError("there is no OpenCL driver; install your GPU's or PoCL, or use another backend");
  }
  std::vector<cl_platform_id> platforms(count);
  ABSL_RETURN_IF_ERROR(Check(clGetPlatformIDs(count, platforms.data(), nullptr), "list its platforms"));
  std::vector<FoundDevice> devices;
  for (cl_platform_id platform : platforms) {
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) continue;
    std::vector<cl_device_id> ids(count);
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, ids.data(), nullptr) != CL_SUCCESS) continue;
    for (cl_device_id id : ids) {
      const bool is_usable = Info<cl_bool>(id, CL_DEVICE_AVAILABLE) && Info<cl_bool>(id, CL_DEVICE_COMPILER_AVAILABLE);
      if (is_usable) devices.push_back(Describe(platform, id));
    }
  }
  if (devices.empty()) return absl::UnavailableError("no OpenCL driver has a usable device; use another backend");
  std::ranges::stable_partition(devices, [](const FoundDevice& found) { return found.description.kind == "GPU"; });
  return devices;
}

absl::StatusOr<FoundDevice> ChooseDevice(std::string_view choice) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<FoundDevice> devices, FindDevices());
  size_t position = 0;
  // A longer number is part of a name, as in "RTX 4090".
  const bool is_position = choice.size() <= 2 && absl::SimpleAtoi(choice, &position);
  std::string known;
  for (size_t i = 0; i < devices.size(); ++i) {
    const auto& [name, platform, kind, memory_bytes] = devices[i].description;
    const bool matches = absl::StrContainsIgnoreCase(absl::StrCat(name, "\n", platform, "\n", kind), choice);
    if (is_position ? position == i : matches) return devices[i];
    absl::StrAppend(&known, i == 0 ? "" : ", ", i, " ", Quoted(name));
  }
  return absl::NotFoundError(absl::StrCat("there is no OpenCL device ", Quoted(choice), "; choose from ", known));
}

}  // namespace opencl

absl::StatusOr<std::vector<OpenClDevice>> OpenClDevices() try {
  ABSL_ASSIGN_OR_RETURN(const std::vector<opencl::FoundDevice> found, opencl::FindDevices());
  std::vector<OpenClDevice> devices(found.size());
  std::ranges::transform(found, devices.begin(), &opencl::FoundDevice::description);
  return devices;
} catch (...) {
  return Caught("list the devices");
}

absl::StatusOr<OpenClDevice> FindOpenClDevice(std::string_view device) {
  return Guarded("find the device", [&]() -> absl::StatusOr<OpenClDevice> {
    ABSL_ASSIGN_OR_RETURN(const opencl::FoundDevice found, opencl::ChooseDevice(device));
    return found.description;
  });
}

}  // namespace graphopt
