// What the backend asks of the driver.
#include "backends/opencl/device/device.h"

#include "backends/opencl/backend.h"
#include "ir/support/files.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/backends/opencl/harness.h"
#include "tests/backends/opencl/watched_driver.h"
#include "tests/testing/seeded_constants.h"

namespace graphopt::testing {
namespace {

constexpr const char* kModel = R"(g (float[batch,4,5] x, float[3,5] const_w) => (y) {
    a = Constant <value_ints = [1]> () s = ReduceSum <keepdims = 0> (x, a)
    c = Concat <axis = 0> (s, const_w) y = Transpose(c) })";

Calls CallsOfFirstRun(const CompileOptions& options) {
  const Model model = ParseWithConstants(kModel);
  const Executable executable = ValueOf(Executable::Compile(model, OpenClShaped(Shaped::kLikeGpu), options));
  const std::vector<Datum> inputs = ValueOf(SampleInputs(model, {.batch_size = 3}));
  RequireOk(executable.Prepare(inputs));
  TakeCalls();
  RequireOk(executable.Run(inputs).status());
  return TakeCalls();
}

TEST_CASE("a run uploads its input, enqueues, reads its output, and does nothing else", "[device]") {
  Calls expected = {{"clEnqueueWriteBuffer", 1}, {"clEnqueueNDRangeKernel", 4}, {"clEnqueueReadBuffer", 1}};
  CHECK(CallsOfFirstRun({}) == expected);
  // The sum has four tables, and the transposing copy two.
  expected["clEnqueueWriteBuffer"] += 6;
  CHECK(CallsOfFirstRun({.passes = {.skip = {"fold-slice-sizes"}}}) == expected);
  CHECK(CallsOfFirstRun({.warms_up = false}).contains("clSetKernelArg"));
}

TEST_CASE("programs are kept on disk, and a damaged entry is built again", "[device]") {
  const TemporaryFolder folder;
  const auto is_compiled = [&](const std::filesystem::path& cache, std::string_view value = "1") {
    const opencl::ClDevice device({.cache_folder = cache}, nullptr);
    RequireOk(device.Open());
    TakeCalls();
    RequireOk(device.Build("one.cl", absl::StrCat("kernel void one(global int* x) { *x = ", value, "; }")).status());
    return TakeCalls().contains("clCreateProgramWithSource");
  };
  CHECK(is_compiled(folder / "new"));
  CHECK_FALSE(is_compiled(folder / "new"));
  const std::filesystem::path entry = std::filesystem::directory_iterator(folder / "new")->path();
  const std::string whole(ValueOf(ReadFile(entry)).view);
  std::string flipped = whole;
  flipped[whole.size() - 20] ^= 1;
  for (const std::string& damaged : {flipped, whole.substr(0, whole.size() - 1), std::string()}) {
    RequireOk(WriteFile(entry, damaged));
    CHECK(is_compiled(folder / "new"));
    CHECK_FALSE(is_compiled(folder / "new"));
  }
  CHECK(is_compiled(folder / "new", "2"));
  // No folder can be made within a file.
  CHECK(is_compiled(entry / "impossible"));
}

// For oclgrind.sh, which must see this race to be believed when it sees none.
TEST_CASE("a kernel with a race", "[.racy]") {
  const opencl::ClDevice device({.cache_folder = ""}, nullptr);
  const Device::Buffer buffer = ValueOf(device.Allocate(sizeof(int32_t)));
  const auto program = ValueOf(device.Build("racy.cl", "kernel void racy(global int* x) { *x = get_global_id(0); }"));
  const opencl::Shared<cl_kernel> kernel(clCreateKernel(program.get(), "racy", nullptr), clReleaseKernel);
  const void* handle = buffer.get();
  REQUIRE(clSetKernelArg(kernel.get(), 0, sizeof handle, static_cast<const void*>(&handle)) == CL_SUCCESS);
  RequireOk(device.Enqueue(kernel.get(), {2, 1, 1}, {2, 1, 1}));
  RequireOk(device.Wait());
}

TEST_CASE("what a device cannot do is said clearly", "[device]") {
  const Model model = Parse("g (float[100,10] x) => (y) { y = Transpose(x) }");
  const auto compile = [&](const OpenClOptions& options, const std::function<void(opencl::Limits&)>& adjust) {
    return Executable::Compile(model, opencl::BackendWithLimits(options, adjust)).status();
  };
  CheckFails(compile({"abacus"}, nullptr), "there is no OpenCL device \"abacus\"; choose from 0 ");
  CheckFails(compile({"99"}, nullptr), "there is no OpenCL device");
  RequireOk(compile({"0"}, nullptr));
  RequireOk(compile({ValueOf(OpenClDevices()).front().kind}, nullptr));
  CheckFails(compile({}, [](opencl::Limits& limits) { limits.max_buffer_bytes = 3999; }),
             "a buffer of 4000 bytes is over the limit of 3999");
  CheckFails(compile({}, [](opencl::Limits& limits) { limits.memory_bytes = 6000; }), "has 6000 bytes of memory");

  const opencl::ClDevice device({.cache_folder = ""}, nullptr);
  RequireOk(device.Open());
  const absl::Status failed = device.Build("wrong.cl", "kernel void wrong() { nonsense(); }").status();
  CheckFails(failed, "failed to build wrong.cl");
  CheckFails(failed, "nonsense");
}

}  // namespace
}  // namespace graphopt::testing
