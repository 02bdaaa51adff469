#include <cmath>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/backends/opencl/harness.h"

namespace graphopt::testing {
namespace {

std::string Reduce(std::string_view op, std::string_view type, std::string_view axes, int keepdims = 0) {
  return absl::Substitute("g ($1 x) => (y) { a = Constant <value_ints = [$2]> () y = $0 <keepdims = $3> (x, a) }", op,
                          type, axes, keepdims);
}

TEST_CASE("a sum over each set of axes", "[reductions]") {
  for (int set = 1; set < 16; ++set) {
    Sizes axes;
    for (int axis = 0; axis < 4; ++axis) {
      if ((set >> axis) % 2 == 1) axes.push_back(axis);
    }
    CheckOpenCl(Reduce("ReduceSum", "float[3,5,2,7]", absl::StrJoin(axes, ","), set % 2), {"OclBatchedReduceAdd"});
    CheckOpenCl(absl::Substitute(R"(g (float[3,5,2,7] x) => (y, t) {
          t = Transpose <perm = [2,0,3,1]> (x) a = Constant <value_ints = [$0]> () y = ReduceSum <keepdims = $1> (t, a) })",
                                 absl::StrJoin(axes, ","), set / 2 % 2),
                {"OclBatchedReduceAdd"}, {Shaped::kLikeSmallGpu});
  }
}

TEST_CASE("sums of nothing, and no sums", "[reductions]") {
  CheckOpenCl(Reduce("ReduceSum", "float[3,0,2]", "1"));
  CheckOpenCl(Reduce("ReduceSum", "float[3,0,2]", "0"));
  CheckOpenCl(Reduce("ReduceSum", "float[0]", "0"));
  CheckOpenCl(Reduce("ReduceMax", "float[3,0]", "1"));
  CheckOpenCl("g (float x) => (y) { y = ReduceSum(x) }");
}

TEST_CASE("long axes take two stages", "[reductions]") {
  const std::vector<Shaped> shapes = {Shaped::kLikeCpu, Shaped::kLikeGpu, Shaped::kLikeSmallGpu};
  CheckOpenCl(Reduce("ReduceSum", "float[20011]", "0"), {"two stages"}, shapes);
  CheckOpenCl(Reduce("ReduceSum", "float[4099,5]", "0"), {"two stages"}, shapes);
  CheckOpenCl(Reduce("ReduceSum", "float[131,2,131]", "0,2"), {"two stages"});
  CheckOpenCl(Reduce("ReduceMean", "float[701,37]", "0"), {"two stages"});
}

TEST_CASE("the other reductions", "[reductions]") {
  for (const char* op : {"ReduceMax", "ReduceMin", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare"}) {
    CheckOpenCl(Reduce(op, "float[4,3,5]", "0,2"), {"reduce"});
  }
  CheckOpenCl(Reduce("ReduceSum", "int64[9,30]", "1"), {"reduce"});
  CheckOpenCl(Reduce("ReduceMin", "int32[9,30]", "0"), {"reduce"});
  CheckOpenCl("g (float[2,5,3,7] x) => (y) { y = GlobalAveragePool(x) }", {"reduce"});
  CheckOpenCl("g (float[3,300,2] x) => (y) { y = ArgMax <axis = 1> (x) }", {"arg_extreme"});
  CheckOpenCl("g (float[3,4] x) => (y) { t = Transpose(x) y = ArgMin <axis = 1, keepdims = 0> (t) }", {"arg_extreme"});
}

TEST_CASE("NaN is the extreme, and a tie goes to the first or the last", "[reductions]") {
  const Model model = Parse(R"(g (float[2,100] x) => (first, last, largest) {
      first = ArgMax <axis = 1> (x) last = ArgMax <axis = 1, select_last_index = 1> (x)
      a = Constant <value_ints = [1]> () largest = ReduceMax(x, a) })");
  std::vector<float> x(200, -HUGE_VALF);
  x[103] = x[170] = NAN;
  x[150] = 1;
  const Executable executable = ValueOf(Executable::Compile(model, OpenClShaped(Shaped::kLikeGpu)));
  const std::vector<Datum> y = ValueOf(executable.Run({Tensor::Of<float>({2, 100}, x)}));
  CHECK(std::get<Tensor>(y[0]).ToInts() == Sizes{0, 3});
  CHECK(std::get<Tensor>(y[1]).ToInts() == Sizes{99, 70});
  CHECK(std::isnan(std::get<Tensor>(y[2]).DoubleAt(1)));
}

TEST_CASE("a long sum is accurate, and the same on every run", "[reductions][large]") {
  constexpr int64_t kCount = 3'000'017;
  const Model model = Parse(Reduce("ReduceSum", absl::StrCat("float[", kCount, "]"), "0"));
  const Executable executable = ValueOf(Executable::Compile(model, OpenClShaped(Shaped::kLikeGpu)));
  const auto sum = [&](const std::vector<Datum>& x) { return std::get<Tensor>(ValueOf(executable.Run(x))[0]); };
  const Tensor tenths = Tensor::Splat(Tensor::Scalar(DType::kFloat32, 0.1), {kCount});
  CHECK(std::abs(sum({tenths}).DoubleAt(0) / (0.1 * kCount) - 1) < 1e-5);
  const std::vector<Datum> random = ValueOf(SampleInputs(model));
  const Tensor first = sum(random);
  for (int run = 0; run < 5; ++run) CHECK(sum(random) == first);
}

}  // namespace
}  // namespace graphopt::testing
