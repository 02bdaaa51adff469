// The device under the load of a server.
#include "tests/backends/opencl/harness.h"
#include "tests/lowering/runtime/endurance.h"
#include "tests/lowering/runtime/serving.h"

namespace graphopt::testing {
namespace {

TEST_CASE("threads share an executable on a device", "[threads][large]") {
  CheckServesThreads(R"(g (float[n,4,5] x, float[5,5] const_w) => (float[5,n] y, float[n,5] hard) <int64[1] a = {1}> {
      s = ReduceSum <keepdims = 0> (x, a) m = MatMul(s, const_w) t = Tanh(m) y = Transpose(t) hard = Hardmax(m) })",
                     OpenClShaped(Shaped::kLikeGpu));
}

TEST_CASE("runs on a device leave nothing on the heap", "[endurance][large]") {
  constexpr int kRuns = 1000;
  const Footprint growth = GrowthOverRuns(OpenClShaped(Shaped::kLikeCpu), kRuns);
  CHECK(growth.heap < 16 * kRuns);
}

TEST_CASE("memory stays flat on a device", "[.soak][large]") { Soak(OpenClShaped(Shaped::kLikeCpu)); }

}  // namespace
}  // namespace graphopt::testing
