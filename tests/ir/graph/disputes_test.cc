// The sizes of ops on which ONNX's text and ONNX Runtime disagree, and of loops.
#include "ir/graph/disputes.h"

#include "absl/strings/substitute.h"
#include "graphopt/ir/interpreter.h"
#include "tests/ir/types/dim_value.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

std::string TypeOfY(std::string_view inputs, std::string_view nodes, int opset = kLatestOpset) {
  return Parse(absl::StrCat("g (", inputs, ") => (y) { ", nodes, " }"), opset).graph->outputs()[0]->type().ToString();
}

TEST_CASE("a size in dispute is unknown until the dispute is settled", "[disputes]") {
  const std::string_view cases[][4] = {
      {"float[1,2,4,9] x", "y = MaxPool<kernel_shape = [5,3], strides = [2,2]>(x)", "float[1,2,?,4]", "float[1,2,1,4]"},
      {"float[1,2,6] x", R"(y = LpPool<kernel_shape = [2], dilations = [2], auto_pad = "SAME_UPPER">(x))",
       "float[1,2,?]", "float[1,2,5]"},
      {"float[1,1,2] x, float[1,1,1] w", R"(y = ConvTranspose<strides = [3], auto_pad = "SAME_UPPER">(x, w))",
       "float[1,1,?]", "float[1,1,4]"},
      {"float[10,10] x", R"(s = Constant<value = float[2] {1.5,1.3}>()  y = Resize(x, "", s))", "float[15,?]",
       "float[15,13]"},
      {"float x", "y = NonZero(x)", "int64[?,?]", "int64[1,?]"},
      {"float[2,4] x",
       "s = Constant<value_ints = [-1]>()  e = Constant<value_ints = [9223372036854775807]>()  "
       "y = Slice(x, s, e, s, s)",
       "float[2,?]", "float[2,4]"},
  };
  for (const auto& [inputs, nodes, open, settled] : cases) {
    CHECK(TypeOfY(inputs, nodes) == open);
    const SettledDisputes scope;
    CHECK(TypeOfY(inputs, nodes) == settled);
  }
  CHECK(TypeOfY("float[10,10] x", "y = Upsample<scales = [1.5,1.3]>(x)", 7) == "float[15,?]");
}

TEST_CASE("the symbolic size of a pool rounds toward zero, as ONNX Runtime does", "[disputes]") {
  for (int kernel = 1; kernel <= 6; ++kernel) {
    for (int stride = 1; stride <= 4; ++stride) {
      for (int pad = 0; pad < std::min(kernel, 3); ++pad) {
        const Model model = Parse(absl::Substitute(
            "g (float[1,1,h] x) => (y) { y = MaxPool<kernel_shape = [$0], strides = [$1], pads = [$2,0]>(x) }", kernel,
            stride, pad));
        const Dim places = model.graph->outputs()[0]->type().dim(2);
        for (int size = 1; size < 12; ++size) {
          const int expected = (size + pad - kernel) / stride + 1;
          INFO(places.ToString() << " at " << size);
          if (expected >= 0) CHECK(ValueAt(places, {{"h", size}}) == expected);
        }
      }
    }
  }
}

std::vector<Datum> RunLoop(std::string_view body, int64_t trips) {
  const Model model = Parse(absl::StrCat("g (float[n,2] x, int64 m) => (y) { y = Loop(m, \"\") <body = ", body, "> }"));
  const Tensor x = Tensor::FromDoubles(DType::kFloat32, {3, 2}, {1, 2, 3, 4, 5, 6});
  return ValueOf(Interpret(*model.graph, {x, Tensor::FromInts(DType::kInt64, {}, {trips})}));
}

TEST_CASE("a Loop hands over its counter and condition with the rank that the body declares", "[disputes]") {
  const Datum rows = RunLoop("b (int64[1] i, bool c) => (bool d, e) { d = Identity(c) e = Gather(x, i) }", 2)[0];
  CHECK(std::get<Tensor>(rows) == Tensor::FromDoubles(DType::kFloat32, {2, 1, 2}, {1, 2, 3, 4}));
  const Datum flags = RunLoop("b (int64 i, bool[1] c) => (bool[1] d, e) { d = Identity(c) e = Not(c) }", 2)[0];
  CHECK(std::get<Tensor>(flags).sizes() == Sizes{2, 1});
}

TEST_CASE("without trips, a scan output has the sizes that a trip would have given", "[disputes]") {
  const Datum none = RunLoop("b (int64 i, bool c) => (bool d, e) { d = Identity(c) e = Relu(x) }", 0)[0];
  CHECK(std::get<Tensor>(none).sizes() == Sizes{0, 3, 2});
}

}  // namespace
}  // namespace graphopt::testing
