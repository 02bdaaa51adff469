// Ops that take indices, and those that make masks.
#include "absl/strings/substitute.h"
#include "tests/backends/opencl/harness.h"

namespace graphopt::testing {
namespace {

TEST_CASE("OpenCL gathers along any axis and in any layout", "[opencl][gather]") {
  const KernelCheck check{.implementation = "gather", .tolerance = 0};
  CheckOpenCl("g (float[7,19] x, int64[2,3] i) => (float[2,3,19] y) { y = Gather(x, i) }", check, kGpuAndCpu);
  CheckOpenCl("g (bool[3,7] x, int32[5] i) => (bool[3,5] y) { y = Gather<axis=1>(x, i) }", check);
  for (const int axis : {0, 1, 2}) {
    CheckOpenCl(absl::Substitute(R"(g (float[3,4,5] x) => (float[?,?,?,?] y, float[?,?] z) {
                                      i = Constant<value=int64[2,2] {-1,0,2,-3}>() j = Constant<value=int64 {1}>()
                                      t = Transpose<perm=[2,0,1]>(x) y = Gather<axis=$0>(t, i) z = Gather<axis=$0>(t, j) })",
                                 axis),
                check);
    CheckOpenCl(absl::Substitute(R"(g (float[3,4,5] x, int64[4,2,3] i) => (float[4,2,3] y) {
                                      t = Transpose<perm=[2,0,1]>(x) y = GatherElements<axis=$0>(t, i) })",
                                 axis),
                check);
  }
  for (const int batch_dims : {0, 1}) {
    CheckOpenCl(absl::Substitute(R"(g (float[2,3,4,5] x) => (y) {
                                      i = Constant<value=int64[2,3,2] {0,1, 1,-1, -2,2, 1,0, 1,2, 0,0}>()
                                      y = GatherND<batch_dims=$0>(x, i) })",
                                 batch_dims),
                check);
  }
  CheckOpenCl(R"(g (float[11,19] const_table, int64[3,5] i) => (float[3,19] y) {
                   axes = Constant<value=int64[1] {1}>() rows = Gather(const_table, i) y = ReduceSum<keepdims=0>(rows, axes) })",
              {"embedding_bag"}, kGpuAndCpu);
}

TEST_CASE("OpenCL reports an index that is out of range, and runs on", "[opencl][gather]") {
  for (const std::string_view call : {"Gather(x, i)", "ScatterElements(x, i, x)"}) {
    const Executable executable = ValueOf(
        Executable::Compile(Parse(absl::Substitute("g (float[2] x, int64[2] i) => (float[2] y) { y = $0 }", call)),
                            OpenClShaped(Shaped::kLikeGpu), {}));
    const Tensor x = Tensor::Of<float>({2}, {5, 6});
    for (const int64_t index : {int64_t{2}, int64_t{-3}, int64_t{1} << 32}) {
      CheckFails(executable.Run({x, Tensor::Ints({0, index})}).status(), "out of range for an axis of size 2");
    }
    CHECK(std::get<Tensor>(ValueOf(executable.Run({x, Tensor::Ints({1, -2})}))[0]) == Tensor::Of<float>({2}, {6, 5}));
  }
}

TEST_CASE("OpenCL scatters repeated indices in their order", "[opencl][scatter]") {
  for (const std::string_view reduction : {"none", "add", "mul", "max", "min"}) {
    const std::vector<Shaped> shapes = reduction == "add" ? kGpuAndCpu : std::vector{Shaped::kLikeGpu};
    CheckOpenCl(absl::Substitute(R"(g (float[3,4,19] x, float[5,19] u) => (float[3,4,19] y) {
                                      i = Constant<value=int64[5,2] {0,1, 2,-1, 0,1, -1,3, 1,0}>()
                                      t = Neg(x) y = ScatterND<reduction="$0">(t, i, u) })",
                                 reduction),
                {"scatter"}, shapes);
    CheckOpenCl(absl::Substitute(R"(g (float[3,4,3] x, float[2,5,2] u) => (float[3,4,3] y) {
                                      i = Constant<value=int32[2,5,2] {0,1,0,1,3,-1,0,2,-4,1, 2,2,2,2,1,0,3,3,2,0}>()
                                      y = ScatterElements<axis=1,reduction="$0">(x, i, u) })",
                                 reduction),
                {"scatter"}, shapes);
  }
}

TEST_CASE("OpenCL makes triangles, one-hot vectors and running sums", "[opencl][masks]") {
  CheckOpenCl(R"(g (float[2,5,7] x, int64 k) => (float[2,5,7] y, float[2,5,7] z, float[2,5,7] w) {
                   n = Constant<value=int64 {-2}>() y = Trilu(x) z = Trilu<upper=0>(x, k) w = Trilu<upper=0>(x, n) })",
              {"triangle"});
  CheckOpenCl(R"(g (int64[3,7] i, float[2] values) => (float[3,7,5] y, float[3,5,7] z) {
                   depth = Constant<value=int64 {5}>() y = OneHot(i, depth, values) z = OneHot<axis=1>(i, depth, values) })",
              {.implementation = "one_hot", .has_special_inputs = true});
  for (const std::string_view type : {"float", "int64"}) {
    CheckOpenCl(absl::Substitute(R"(g ($0[3,5,4] x) => ($0[4,3,5] y, $0[4,3,5] z) {
                                      first = Constant<value=int64 {0}>() last = Constant<value=int64 {-1}>()
                                      t = Transpose<perm=[2,0,1]>(x)
                                      y = CumSum(t, first) z = CumSum<exclusive=1,reverse=1>(t, last) })",
                                 type),
                {"accumulate"});
  }
}

}  // namespace
}  // namespace graphopt::testing
