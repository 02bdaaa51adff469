#include "backends/opencl/device/device.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_replace.h"

namespace graphopt::opencl {
namespace {

// While this thread is in ClDevice::Time: the events of what it has enqueued.
thread_local std::vector<cl_event>* timed_events = nullptr;

cl_event* NextEvent() { return timed_events ? &timed_events->emplace_back() : nullptr; }

cl_mem AsMemory(const void* buffer) { return static_cast<cl_mem>(const_cast<void*>(buffer)); }

std::string BinaryOf(cl_program program) {
  size_t size = 0;
  if (clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr) != CL_SUCCESS) return {};
  std::string binary(size, '\0');
  char* start = binary.data();
  const cl_int code = clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof start, static_cast<void*>(&start), nullptr);
  return code == CL_SUCCESS ? binary : "";
}

// The start of the compiler's log, on one line.
std::string BuildLog(cl_program program, cl_device_id device) {
  constexpr size_t kLongest = 1000;
  size_t size = 0;
  clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  std::string log(size, '\0');
  clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
  return absl::StrReplaceAll(log.substr(0, std::min(log.find('\0'), kLongest)), {{"\n", " "}});
}

}  // namespace

ClDevice::ClDevice(const OpenClOptions& options, std::function<void(Limits&)> adjust)
    : choice_(options.device), adjust_(std::move(adjust)), cache_(options.cache_folder) {}

absl::Status ClDevice::Open() const {
  ABSL_RETURN_IF_ERROR(CheckNotForked());
  std::call_once(opened_, [this] { status_ = Connect(); });
  return status_;
}

absl::Status ClDevice::Connect() const {
  ABSL_ASSIGN_OR_RETURN(found_, ChooseDevice(choice_));
  if (adjust_) adjust_(found_.limits);
  if (limits().flushes_denormals) found_.build_options += " -cl-denorms-are-zero -DFLUSHES_DENORMALS";
  if (limits().has_sub_groups) found_.build_options += " -DHAS_SUB_GROUPS";
  cl_int code = CL_SUCCESS;
  cl_context context = clCreateContext(nullptr, 1, &found_.id, nullptr, nullptr, &code);
  ABSL_RETURN_IF_ERROR(Check(code, "open " + Quoted(found_.description.name)));
  WatchForExit();
  context_ = Own(context, clReleaseContext);
  cl_command_queue queue = clCreateCommandQueue(context, found_.id, CL_QUEUE_PROFILING_ENABLE, &code);
  ABSL_RETURN_IF_ERROR(Check(code, "make a queue"));
  queue_ = Own(queue, [](cl_command_queue done) { clFinish(done), clReleaseCommandQueue(done); });
  return absl::OkStatus();
}

absl::Status ClDevice::CheckBufferSize(int64_t bytes) const {
  if (bytes <= limits().max_buffer_bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("a buffer of ", bytes, " bytes is over the limit of ",
                                                   limits().max_buffer_bytes, " on ", Quoted(found_.description.name),
                                                   "; use smaller inputs or another device"));
}

absl::StatusOr<Device::Buffer> ClDevice::Allocate(int64_t bytes) const {
  ABSL_RETURN_IF_ERROR(Open());
  ABSL_RETURN_IF_ERROR(CheckBufferSize(bytes));
  // Drivers allocate on first use, and would only fail in the middle of a run.
  if (const int64_t total = *allocated_bytes_ + bytes; total > limits().memory_bytes) {
    return absl::ResourceExhaustedError(absl::StrCat("the model needs at least ", total, " bytes, but ",
                                                     Quoted(found_.description.name), " has ", limits().memory_bytes,
                                                     " bytes of memory; use smaller inputs or another device"));
  }
  cl_int code = CL_SUCCESS;
  cl_mem memory = clCreateBuffer(context_.get(), CL_MEM_READ_WRITE, bytes, nullptr, &code);
  ABSL_RETURN_IF_ERROR(Check(code, "allocate a buffer"));
  *allocated_bytes_ += bytes;
  return Own(memory, [allocated = allocated_bytes_, bytes](cl_mem freed) {
    clReleaseMemObject(freed);
    *allocated -= bytes;
  });
}

absl::Status ClDevice::Upload(const void* from, void* to_buffer, int64_t bytes) const {
  ABSL_RETURN_IF_ERROR(CheckNotForked());
  return Check(
      clEnqueueWriteBuffer(queue_.get(), AsMemory(to_buffer), CL_FALSE, 0, bytes, from, 0, nullptr, NextEvent()),
      "upload a tensor");
}

absl::Status ClDevice::Download(const void* from_buffer, void* to, int64_t bytes) const {
  ABSL_RETURN_IF_ERROR(CheckNotForked());
  return Check(clEnqueueReadBuffer(queue_.get(), AsMemory(from_buffer), CL_TRUE, 0, bytes, to, 0, nullptr, NextEvent()),
               "download a tensor");
}

absl::Status ClDevice::Copy(const void* from_buffer, void* to_buffer, int64_t bytes) const {
  ABSL_RETURN_IF_ERROR(CheckNotForked());
  return Check(clEnqueueCopyBuffer(queue_.get(), AsMemory(from_buffer), AsMemory(to_buffer), 0, 0, bytes, 0, nullptr,
                                   NextEvent()),
               "copy a tensor");
}

absl::StatusOr<int64_t> ClDevice::MaxGroupSize(cl_program program, const std::string& name) const {
  const std::scoped_lock lock(programs_mutex_);
  int64_t& known = group_sizes_[{program, name}];
  if (known > 0) return known;
  ABSL_ASSIGN_OR_RETURN(const Shared<cl_kernel> kernel, MakeKernel(program, name));
  size_t size = 0;
  ABSL_RETURN_IF_ERROR(
      Check(clGetKernelWorkGroupInfo(kernel.get(), found_.id, CL_KERNEL_WORK_GROUP_SIZE, sizeof size, &size, nullptr),
            "tell the limits of " + name));
  known = std::max<int64_t>(static_cast<int64_t>(size), 1);
  return known;
}

absl::Status ClDevice::Enqueue(cl_kernel kernel, const std::array<size_t, 3>& items,
                               const std::array<size_t, 3>& group) const {
  ABSL_RETURN_IF_ERROR(CheckNotForked());
  std::array<size_t, 3> offset{};
  for (size_t axis = 0; axis < offset.size();) {
    std::array<size_t, 3> piece{};
    for (size_t i = 0; i < piece.size(); ++i) piece[i] = std::min(items[i] - offset[i], limits().max_groups * group[i]);
    ABSL_RETURN_IF_ERROR(Check(clEnqueueNDRangeKernel(queue_.get(), kernel, 3, offset.data(), piece.data(),
                                                      group.data(), 0, nullptr, NextEvent()),
                               "start a kernel"));
    for (axis = 0; axis < offset.size() && (offset[axis] += piece[axis]) == items[axis]; ++axis) offset[axis] = 0;
  }
  return absl::OkStatus();
}

absl::Status ClDevice::Wait() const {
  ABSL_RETURN_IF_ERROR(Open());
  return Check(clFinish(queue_.get()), "finish its work");
}

absl::StatusOr<std::chrono::nanoseconds> ClDevice::Time(absl::FunctionRef<absl::Status()> step) const {
  std::vector<cl_event> events;
  timed_events = &events;
  const absl::Cleanup release = [&] {
    timed_events = nullptr;
    for (cl_event event : events) {
      if (event) clReleaseEvent(event);
    }
  };
  ABSL_RETURN_IF_ERROR(step());
  ABSL_RETURN_IF_ERROR(Wait());
  std::chrono::nanoseconds total{};
  for (cl_event event : events) {
    cl_ulong start = 0;
    cl_ulong end = 0;
    ABSL_RETURN_IF_ERROR(Check(
        clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, nullptr), "time a step"));
    ABSL_RETURN_IF_ERROR(
        Check(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, nullptr), "time a step"));
    total += std::chrono::nanoseconds(end - start);
  }
  return total;
}

// Null if the driver does not take it.
Shared<cl_program> ClDevice::Load(const std::string& binary) const {
  const size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  cl_program loaded = clCreateProgramWithBinary(context_.get(), 1, &found_.id, &size, &bytes, nullptr, nullptr);
  if (!loaded) return nullptr;
  const Shared<cl_program> program = Own(loaded, clReleaseProgram);
  const cl_int code = clBuildProgram(loaded, 1, &found_.id, found_.build_options.c_str(), nullptr, nullptr);
  return code == CL_SUCCESS ? program : nullptr;
}

absl::StatusOr<Shared<cl_program>> ClDevice::Compile(std::string_view name, const std::string& source) const {
  const char* text = source.c_str();
  cl_int code = CL_SUCCESS;
  cl_program created = clCreateProgramWithSource(context_.get(), 1, &text, nullptr, &code);
  ABSL_RETURN_IF_ERROR(Check(code, "read a program"));
  Shared<cl_program> program = Own(created, clReleaseProgram);
  code = clBuildProgram(created, 1, &found_.id, found_.build_options.c_str(), nullptr, nullptr);
  ABSL_RETURN_IF_ERROR(
      Check(code, absl::StrCat("build ", name, ": ", code == CL_SUCCESS ? "" : BuildLog(created, found_.id))));
  return program;
}

absl::StatusOr<Shared<cl_program>> ClDevice::Build(std::string_view name, const std::string& source) const {
  const std::scoped_lock lock(programs_mutex_);
  Shared<cl_program>& program = programs_[source];
  if (program) return program;
  const absl::Cleanup watch = [] { WatchForExit(); };
  const std::string key = absl::StrCat(found_.identity, "\n", found_.build_options, "\n", source);
  if (const std::optional<std::string> binary = cache_.Find(key)) program = Load(*binary);
  if (program) return program;
  ABSL_ASSIGN_OR_RETURN(program, Compile(name, source));
  if (const std::string binary = cache_.is_enabled() ? BinaryOf(program.get()) : ""; !binary.empty()) {
    cache_.Store(key, binary);
  }
  return program;
}

}  // namespace graphopt::opencl
