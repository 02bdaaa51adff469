// Softmax, the normalizations of rows, and rotary embedding.
#include "absl/strings/substitute.h"
#include "tests/backends/opencl/harness.h"

namespace graphopt::testing {
namespace {

TEST_CASE("OpenCL takes the softmax of short and long rows", "[opencl][softmax]") {
  const auto text = [](std::string_view op, std::string_view shape) {
    return absl::Substitute("g (float[$1] x) => (float[$1] y) { t = Neg(x) y = $0(t) }", op, shape);
  };
  for (const std::string_view shape : {"70,3", "3,131", "2,1101"})
    CheckOpenCl(text("Softmax", shape), {"softmax"}, kGpuAndCpu);
  CheckOpenCl(text("Softmax", "2,1101"), {"softmax"}, {Shaped::kLikeSmallGpu});
  CheckOpenCl(text("LogSoftmax<axis=1>", "2,37,3"), {"softmax"}, kGpuAndCpu);
  CheckOpenCl(text("Softmax", "13,2"), {.implementation = "softmax", .has_special_inputs = true});
}

TEST_CASE("OpenCL normalizes rows", "[opencl][normalization]") {
  for (const std::string_view row : {"5,1", "7,19"}) {
    CheckOpenCl(absl::Substitute(R"(g (float[3,$0] x, float[$0] const_s, float[$0] b)
                                      => (float[3,$0] y, float[3,1,1] mean, float[3,1,1] factor, float[3,$0] z) {
                                      far = Constant<value=float {100}>() t = Add(x, far)
                                      y, mean, factor = LayerNormalization<axis=1>(t, const_s, b)
                                      z = RMSNormalization<axis=1>(x, const_s) })",
                                 row),
                {"normalize_rows"}, kGpuAndCpu);
  }
  CheckOpenCl(R"(g (float[2,21,3,2] x, float[21] s) => (float[2,3,2,21] y, float[2,3,2,1] mean) {
                   t = Transpose<perm=[0,2,3,1]>(x) y, mean = LayerNormalization(t, s) })",
              {"normalize_rows"});
  // A scale that broadcasts makes it decompose.
  CheckOpenCl("g (float[3,5] x, float[1] s) => (float[3,5] y) { y = RMSNormalization(x, s) }");
}

TEST_CASE("OpenCL rotates heads", "[opencl][rotary]") {
  CheckOpenCl(R"(g (float[2,5,3,38] x, float[1,5,19] c, float[1,5,19] s) => (float[2,3,5,38] y) {
                   t = Transpose<perm=[0,2,1,3]>(x) y = RotaryEmbedding(t, c, s) })",
              {"rotary"}, kGpuAndCpu);
  CheckOpenCl(R"(g (float[2,5,18] x, float[2,5,3] c, float[2,5,3] s) => (float[2,5,18] y) {
                   y = RotaryEmbedding<num_heads=3>(x, c, s) })",
              {"rotary"});
  CheckOpenCl(R"(g (float[2,3,5,6] x, float[9,2] c, float[9,2] s, int64[2,5] p) => (float[2,3,5,6] y) {
                   y = RotaryEmbedding<interleaved=1,rotary_embedding_dim=4>(x, c, s, p) })");
}

}  // namespace
}  // namespace graphopt::testing
