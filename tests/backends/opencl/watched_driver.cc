#include "tests/backends/opencl/watched_driver.h"

#include <dlfcn.h>

#include <atomic>
#include <utility>

#include "backends/opencl/device/driver.h"

namespace graphopt::testing {
namespace {

thread_local Calls calls;
// Oclgrind calls its own entry points, and those calls do not count.
thread_local bool is_in_driver = false;
thread_local bool is_next_strict = false;
std::atomic<cl_context> strict_context = nullptr;

template <typename Function>
auto Counted(const char* name) {
  return [name](auto... arguments) {
    const bool is_nested = std::exchange(is_in_driver, true);
    if (!is_nested) ++calls[name];
    const auto result = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name))(arguments...);
    is_in_driver = is_nested;
    return result;
  };
}

bool IsStrict(cl_kernel kernel) {
  cl_context context = nullptr;
  clGetKernelInfo(kernel, CL_KERNEL_CONTEXT, sizeof(cl_context), static_cast<void*>(&context), nullptr);
  return context == strict_context;
}

}  // namespace

Calls TakeCalls() { return std::exchange(calls, {}); }
void MakeNextContextStrict() { is_next_strict = true; }

}  // namespace graphopt::testing

namespace watched = graphopt::testing;

#define COUNTED(name) watched::Counted<decltype(name)>(#name)
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): they are only handed on.
cl_context clCreateContext(const cl_context_properties* a, cl_uint b, const cl_device_id* c,
                           void (*d)(const char*, const void*, size_t, void*), void* e, cl_int* f) {
  const bool is_strict = std::exchange(watched::is_next_strict, false);
  cl_context context = COUNTED(clCreateContext)(a, b, c, d, e, f);
  if (is_strict) watched::strict_context = context;
  return context;
}
cl_int clGetKernelWorkGroupInfo(cl_kernel a, cl_device_id b, cl_kernel_work_group_info c, size_t d, void* e,
                                size_t* f) {
  const cl_int code = COUNTED(clGetKernelWorkGroupInfo)(a, b, c, d, e, f);
  if (c == CL_KERNEL_WORK_GROUP_SIZE && watched::IsStrict(a)) *static_cast<size_t*>(e) = watched::kStrictGroupSize;
  return code;
}
cl_mem clCreateBuffer(cl_context a, cl_mem_flags b, size_t c, void* d, cl_int* e) {
  return COUNTED(clCreateBuffer)(a, b, c, d, e);
}
cl_program clCreateProgramWithSource(cl_context a, cl_uint b, const char** c, const size_t* d, cl_int* e) {
  return COUNTED(clCreateProgramWithSource)(a, b, c, d, e);
}
cl_int clBuildProgram(cl_program a, cl_uint b, const cl_device_id* c, const char* d, void (*e)(cl_program, void*),
                      void* f) {
  return COUNTED(clBuildProgram)(a, b, c, d, e, f);
}
cl_kernel clCreateKernel(cl_program a, const char* b, cl_int* c) { return COUNTED(clCreateKernel)(a, b, c); }
cl_int clSetKernelArg(cl_kernel a, cl_uint b, size_t c, const void* d) { return COUNTED(clSetKernelArg)(a, b, c, d); }
cl_int clFinish(cl_command_queue a) { return COUNTED(clFinish)(a); }
cl_int clEnqueueWriteBuffer(cl_command_queue a, cl_mem b, cl_bool c, size_t d, size_t e, const void* f, cl_uint g,
                            const cl_event* h, cl_event* i) {
  if (c) ++watched::calls["a write that waits"];
  return COUNTED(clEnqueueWriteBuffer)(a, b, c, d, e, f, g, h, i);
}
cl_int clEnqueueReadBuffer(cl_command_queue a, cl_mem b, cl_bool c, size_t d, size_t e, void* f, cl_uint g,
                           const cl_event* h, cl_event* i) {
  return COUNTED(clEnqueueReadBuffer)(a, b, c, d, e, f, g, h, i);
}
cl_int clEnqueueCopyBuffer(cl_command_queue a, cl_mem b, cl_mem c, size_t d, size_t e, size_t f, cl_uint g,
                           const cl_event* h, cl_event* i) {
  return COUNTED(clEnqueueCopyBuffer)(a, b, c, d, e, f, g, h, i);
}
cl_int clEnqueueNDRangeKernel(cl_command_queue a, cl_kernel b, cl_uint c, const size_t* d, const size_t* e,
                              const size_t* f, cl_uint g, const cl_event* h, cl_event* i) {
  if (watched::IsStrict(b)) {
    if (f[0] * f[1] * f[2] > watched::kStrictGroupSize) return CL_INVALID_WORK_GROUP_SIZE;
    for (cl_uint axis = 0; axis < c; ++axis) {
      if (e[axis] / f[axis] > watched::kStrictGroups) return CL_INVALID_GLOBAL_WORK_SIZE;
    }
  }
  return COUNTED(clEnqueueNDRangeKernel)(a, b, c, d, e, f, g, h, i);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
