// Matrix products against the interpreter, on sizes that leave a tail in every tile.
#include "absl/strings/substitute.h"
#include "tests/backends/opencl/harness.h"

namespace graphopt::testing {
namespace {

PlanSummary CheckProduct(const std::string& text, const std::string& implementation = "product_") {
  return CheckOpenCl(text, {.implementation = implementation, .tolerance = 3e-4}, {Shaped::kLikeCpu, Shaped::kLikeGpu});
}

TEST_CASE("a product has a kernel for each kind of device", "[opencl][matmul]") {
  const std::string text =
      R"(g (float[67,19] x, float[19,69] const_w, float[69] const_b, float[67,69] r) => (float[] y) {
    m = MatMul(x, const_w) a = Add(m, const_b) s = Add(a, r) y = Relu(s) })";
  CheckOpenCl(text, {"product_panels"}, {Shaped::kLikeCpu});
  CheckOpenCl(text, {"product_tiles"}, {Shaped::kLikeGpu, Shaped::kLikeSmallGpu});
}

TEST_CASE("products of vectors, matrices and batches that broadcast", "[opencl][matmul]") {
  for (const auto& [left, right] : std::vector<std::pair<std::string, std::string>>{{"1,1", "1,1"},
                                                                                    {"1,21", "21,37"},
                                                                                    {"19,5", "5,1"},
                                                                                    {"11", "11"},
                                                                                    {"11", "2,11,3"},
                                                                                    {"2,5,11", "11"},
                                                                                    {"2,3,5,7", "7,33"},
                                                                                    {"3,7", "2,7,5"},
                                                                                    {"2,1,7", "1,1,7,5"},
                                                                                    {"3,1,7", "3,7,2"},
                                                                                    {"2,3,4,5", "2,1,5,3"},
                                                                                    {"3,1,3,5", "2,5,17"}}) {
    for (const char* name : {"w", "const_w"}) {
      CheckProduct(
          absl::Substitute("g (float[$0] x, float[$1] $2) => (float[] y) { y = MatMul(x, $2) }", left, right, name));
    }
  }
}

TEST_CASE("transposed factors are read where they lie", "[opencl][matmul]") {
  for (const char* graph : {
           "g (float[19,21] x, float[35,19] w) => (float[] y) { y = Gemm <transA = 1, transB = 1> (x, w) }",
           "g (float[5,19] x, float[35,19] const_w, float[35] b) => (float[] y) { y = Gemm <transB = 1> (x, const_w, "
           "b) }",
           "g (float[3,9,6] x) => (float[] y) { t = Transpose <perm = [0,2,1]> (x) y = MatMul(x, t) }",
           "g (float[3,9,6] x, float[9,5] w) => (float[] y) { t = Transpose <perm = [0,2,1]> (x) y = MatMul(t, w) }",
           "g (float[5,4,2] x, float[4,3,2] w) => (float[] y) { s = Transpose <perm = [2,0,1]> (x) "
           "t = Transpose <perm = [2,0,1]> (w) y = MatMul(s, t) }",
       }) {
    CHECK(CheckProduct(graph).ToString().find("Reorder") == std::string::npos);
  }
  CheckProduct(R"(g (float[4,3,5,6] x, float[6,7] const_w, float[5,4,3,7] r) => (float[] y) {
    t = Transpose <perm = [2,0,1,3]> (x) m = MatMul(t, const_w) y = Add(m, r) })");
}

TEST_CASE("Gemm scales its product and its addend", "[opencl][matmul]") {
  CheckOpenCl(
      "g (float[9,5] x, float[9,3] w, float[5,1] c) => (float[] y) { y = Gemm <transA = 1, alpha = 0.5, beta = 2.0> "
      "(x, w, c) }",
      {"product_tiles"});
}

TEST_CASE("a long depth is summed in parts", "[opencl][matmul]") {
  CheckProduct(R"(g (float[2,531] x, float[531,5] w, float[5] b, float[2,5] r) => (float[] y) {
    m = Gemm(x, w, b) s = Add(m, r) y = Relu(s) })",
               "in parts");
  CheckProduct("g (float[2,1,515] x, float[2,515,3] const_w) => (float[] y) { y = MatMul(x, const_w) }", "in parts");
}

TEST_CASE("a fused activation treats every float as its op does", "[opencl][matmul]") {
  for (const char* activation :
       {"Identity(a)", "Relu(a)", "Clip(a, low, high)", "LeakyRelu <alpha = 0.3> (a)", "Sigmoid(a)", "Tanh(a)",
        "Swish <alpha = 1.5> (a)", "HardSigmoid <alpha = 0.3, beta = 0.4> (a)", "HardSwish(a)", "Gelu(a)", "Elu(a)",
        "Mish(a)", "Gelu <approximate = \"tanh\"> (a)"}) {
    CheckOpenCl(absl::Substitute(R"(g (float[3,2] x, float[2,13] const_w) => (float[] y)
      <float[13] b = {nan, inf, -inf, 1e30, -1e30, 100, -100, 9, -9, 3, -3, 1, 0}, float low = {-0.5}, float high = {2}> {
      m = MatMul(x, const_w) a = Add(m, b) y = $0 })",
                                 activation),
                {.implementation = "product_panels", .tolerance = 1e-5}, {Shaped::kLikeCpu});
  }
}

}  // namespace
}  // namespace graphopt::testing
