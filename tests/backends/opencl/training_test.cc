// The ops of a training step, but for the products.
#include "absl/strings/substitute.h"
#include "tests/backends/opencl/harness.h"

namespace graphopt::testing {
namespace {

TEST_CASE("OpenCL takes the moments of channels, and the gradient of BatchNormalization", "[opencl][training]") {
  for (const auto& [shape, channels] : {std::pair("3,19,5,7", 19), std::pair("5,3", 3), std::pair("2,2,151", 2)}) {
    CheckOpenCl(WithOwnOps(absl::Substitute(
                    R"(g (float[$0] x, float[$0] dy, float[$1] scale)
                         => (float[$1] mean, float[$1] variance, float[$0] dx, float[$1] dscale, float[$1] dbias) {
                         far = Constant<value=float {20}>() t = Add(x, far)
                         mean, variance = graphopt.ChannelMoments(t)
                         dx, dscale, dbias = graphopt.BatchNormalizationGrad(dy, t, scale, mean, variance) })",
                    shape, channels)),
                {"batch_normalization_grad"}, kGpuAndCpu);
  }
}

TEST_CASE("OpenCL drops the very elements that the reference does", "[opencl][training]") {
  for (const std::string_view first : {"Identity", "Transpose<perm=[0,3,1,2]>"}) {
    for (const std::string_view shape : {"2,3,5,19", "1,1,1,1"}) {
      CheckOpenCl(WithOwnOps(absl::Substitute(R"(g (float[$0] x, int64 step) => (float[?,?,?,?] y) {
                                                   seed = Constant<value=int64 {-81985529216486895}>()
                                                   key = Add(step, seed) t = $1(x)
                                                   y = graphopt.KeyedDropout<ratio=0.7,stream=3>(t, key) })",
                                              shape, first)),
                  {.implementation = "dropout", .tolerance = 0}, kGpuAndCpu);
    }
  }
}

TEST_CASE("OpenCL sums the gradient of a Gather over repeated indices", "[opencl][training]") {
  for (const auto& [axis, gradient] : {std::pair(0, "2,3,4,19"), std::pair(1, "5,2,3,19"), std::pair(2, "5,4,2,3")}) {
    CheckOpenCl(WithOwnOps(absl::Substitute(R"(g (float[$1] dy) => (float[5,4,19] dx) {
                                                 i = Constant<value=int64[2,3] {1,3,1,-1,0,1}>()
                                                 shape = Constant<value=int64[3] {5,4,19}>()
                                                 dx = graphopt.GatherGrad<axis=$0>(dy, i, shape) })",
                                            axis, gradient)),
                {"scatter"}, kGpuAndCpu);
  }
}

TEST_CASE("OpenCL runs each optimizer", "[opencl][training]") {
  const auto check = [](std::string_view op, std::string_view states, std::string_view next_states) {
    std::string results;
    for (const char name : absl::StrCat("ab", next_states))
      absl::StrAppend(&results, results.empty() ? "" : ", ", std::string(1, name));
    CheckOpenCl(WithOwnOps(absl::Substitute(
                    R"(g (float[3,7] w0, float[5] w1, float[3,7] g0, float[5] g1) => ($2) {
                         rate = Constant<value=float {0.25}>() step = Constant<value=float {3}>()
                         m0 = Sub(w0, g0) m1 = Sub(w1, g1) v0 = Exp(w0) v1 = Exp(w1)
                         $2 = graphopt.$0(rate, step, w0, w1, g0, g1$1) })",
                    op, states, results)),
                {.implementation = "update", .tolerance = 1e-5}, kGpuAndCpu);
  };
  check("Sgd<weight_decay=0.1>", "", "");
  check("Momentum<momentum=0.5>", ", m0, m1", "cd");
  check("Adam<weight_decay=0.1,beta1=0.7,beta2=0.9,epsilon=0.01>", ", m0, m1, v0, v1", "cdef");
  check("AdamW<weight_decay=0.1>", ", m0, m1, v0, v1", "cdef");
}

}  // namespace
}  // namespace graphopt::testing
