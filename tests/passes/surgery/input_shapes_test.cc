#include "absl/strings/match.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/passes/surgery.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

TEST_CASE("renaming a dim of one input leaves its namesakes", "[surgery]") {
  Model model = Parse("g (float[n,2] x, float[n,2] z) => (y) { y = Concat <axis = 0> (x, z) }");
  RequireOk(SetInputShapes(model, {{"x", {Dim::Symbol("texts"), 2}}}));
  CHECK(model.graph->outputs()[0]->type().ToString() == "float[n+texts,2]");
}

TEST_CASE("a file never says that two sizes of one name are equal", "[surgery]") {
  Model model =
      Parse("g (float[n] x, float[n] z) => (float[?] y) { a = Neg(x) b = Abs(z) y = Concat <axis = 0> (a, b) }");
  CHECK(absl::StrContains(ValueOf(ModelToBytes(model)), "n_1"));
  RequireOk(TrustDimNames(model));
  CHECK_FALSE(absl::StrContains(ValueOf(ModelToBytes(model)), "n_1"));
}

TEST_CASE("a batch becomes dynamic only if its samples stay apart", "[surgery]") {
  const auto freed = [](int64_t batch, std::string_view target, std::string_view nodes) {
    Model model = Parse(absl::StrCat("g (float[", batch, ",6] x) => (y) <int64[2] s = ", target, "> { ", nodes, " }"));
    return SetInputShapes(model, {{"x", {Dim::Symbol("n"), 6}}});
  };
  // A sample alone has nothing to mix with, so these are rewritten. The Python tests hold that to ONNX Runtime.
  RequireOk(freed(1, "{1, -1}", "r = Reshape(x, s) y = Softmax(r)"));
  RequireOk(freed(1, "{0, 1}", "m = ReduceMean(x, s) y = Sub(x, m)"));
  CheckFails(
      freed(2, "{0, 1}", "m = ReduceMean(x, s) t = Sub(x, m) f = Constant <value_ints = [2, 6]> () y = Reshape(t, f)"),
      "samples would mix in ReduceMean");
  CheckFails(freed(2, "{2, 6}", "r = Reshape(x, s) t = Transpose(r) y = MatMul(r, t)"), "samples would mix in MatMul");
  CheckFails(freed(2, "{3, 4}", "y = Reshape(x, s)"), "samples would mix in Reshape");
  CheckFails(freed(1, "{1, 6}", "r = Reshape(x, s) y = ReduceMax <keepdims = 0> (r)"),
             "samples would run together in output \"y\"");
  RequireOk(freed(1, "{-1, 3}", "r = Reshape(x, s) y = Softmax(r)"));
  RequireOk(freed(1, "{0, 1}", "t = Transpose(x) y = Softmax <axis = 0> (t)"));
  // A loss.
  RequireOk(freed(1, "{0, 1}", "y = ReduceMean <keepdims = 0> (x)"));
  // A length, whose elements were never apart.
  RequireOk(freed(4, "{0, 1}", "y = Softmax <axis = 0> (x)"));
  RequireOk(freed(4, "{-1, 12}", "y = Reshape(x, s)"));
}

TEST_CASE("a rewritten batch is put to the test", "[surgery]") {
  const auto freed = [](bool swaps_samples) {
    Model model = Parse("g (float[1,6] x) => (y) <int64[3] s = {1, 2, 3}> { y = Reshape(x, s) }");
    const ModelCompiler compile = [=](const Model& given) -> absl::StatusOr<ModelRunner> {
      return [=, graph = std::shared_ptr(given.graph->Clone())](const std::vector<Datum>& inputs) {
        std::vector<double> x = std::get<Tensor>(inputs[0]).ToDoubles();
        if (swaps_samples) std::rotate(x.begin(), x.begin() + 6, x.end());
        return Interpret(*graph, {Tensor::FromDoubles(DType::kFloat32, {std::ssize(x) / 6, 6}, x)});
      };
    };
    return SetInputShapes(model, {{"x", {Dim::Symbol("n"), 6}}}, compile);
  };
  RequireOk(freed(false));
  CheckFails(freed(true), "output \"y\" would not give each sample what it gave alone");
}

}  // namespace
}  // namespace graphopt::testing
