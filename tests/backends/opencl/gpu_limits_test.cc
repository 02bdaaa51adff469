// What GPUs do and a CPU's driver does not.
#include <cmath>

#include "absl/strings/substitute.h"
#include "passes/checking/compare.h"
#include "tests/backends/opencl/harness.h"

namespace graphopt::testing {
namespace {

TEST_CASE("a long grid runs in pieces, along each axis", "[limits]") {
  const std::vector<Shaped> small = {Shaped::kLikeSmallGpu};
  CheckOpenCl("g (float[7,100,3] a, float[7,3,100] b) => (y) { y = MatMul(a, b) }", {"product_tiles"}, small);
  CheckOpenCl("g (float[13,40] x) => (y) { y = Softmax(x) }", {"softmax"}, small);
  CheckOpenCl("g (float[50000] x) => (y) { y = ReduceMean(x) }", {"two stages"}, small);
}

TEST_CASE("a long running sum is taken in parts", "[limits]") {
  for (const std::string_view type : {"float", "int64"}) {
    CheckOpenCl(absl::Substitute(R"(g ($0[2,1001,3] x) => (y, z) { a = Constant<value=int64 {1}>()
                                      y = CumSum(x, a) z = CumSum<exclusive=1,reverse=1>(x, a) })",
                                 type),
                {"accumulate in parts"}, kGpuAndCpu);
  }
}

TEST_CASE("weights that float16 holds exactly stay narrow on a GPU", "[limits][large]") {
  CheckOpenCl("g (float[3,300] x, float16[300,230] const_w) => (y) { w = Cast<to=1>(const_w) y = MatMul(x, w) }",
              {"of float16"});
  CheckOpenCl(R"(g (float[1,90,4,4] x, float16[85,90,3,3] const_w) => (y) { w = Cast<to=1>(const_w) y = Conv(x, w) })",
              {"of float16"});
  const PlanSummary wide = CheckOpenCl("g (float[3,300] x, float[300,230] const_w) => (y) { y = MatMul(x, const_w) }");
  CHECK(wide.ToString().find("of float16") == std::string::npos);
}

TEST_CASE("a device that flushes denormals still tells them from 0", "[limits]") {
  const Model model =
      Parse(R"(g (float[4] a, float[4] b) => (less, equal, truth, sign, floor, ceil, log, root, ratio, most) {
      less = Less(a, b) equal = Equal(a, b) truth = Cast<to=9>(a) sign = Sign(a) floor = Floor(a) ceil = Ceil(a)
      log = Log(b) root = Sqrt(b) ratio = Div(a, b) most = ArgMax(b) })");
  const float tiny = std::ldexp(1.0F, -140);
  const std::vector<Datum> inputs = {Tensor::Of<float>({4}, {tiny, -tiny, -0.0F, 4 * tiny}),
                                     Tensor::Of<float>({4}, {2 * tiny, tiny, tiny, 4 * tiny})};
  const auto floats = [](const std::vector<float>& values) { return Tensor::Of<float>({4}, values); };
  const auto flags = [](const Sizes& values) { return Tensor::FromInts(DType::kBool, {4}, values); };
  const float ln2 = std::log(2.0F), root = std::ldexp(1.0F, -70);
  const std::vector<Datum> expected = {flags({1, 1, 1, 0}),
                                       flags({0, 0, 0, 1}),
                                       flags({1, 1, 0, 1}),
                                       floats({1, -1, 0, 1}),
                                       floats({0, -1, 0, 0}),
                                       floats({1, 0, 0, 1}),
                                       floats({-139 * ln2, -140 * ln2, -140 * ln2, -138 * ln2}),
                                       floats({std::sqrt(2.0F) * root, root, root, 2 * root}),
                                       floats({0.5, -1, 0, 1}),
                                       Tensor::Ints({3})};
  const Executable executable =
      ValueOf(Executable::Compile(model, OpenClShaped(Shaped::kLikeSmallGpu), {.allow_fallback = false}));
  const std::vector<Datum> actual = ValueOf(executable.Run(inputs));
  for (size_t i = 0; i < expected.size(); ++i) {
    INFO(model.graph->output_names()[i]);
    CHECK(Compare(actual[i], expected[i], {.relative = 1e-6, .absolute = 0}).mismatch.empty());
  }
}

}  // namespace
}  // namespace graphopt::testing
