#include "absl/strings/match.h"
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
  CheckFails(freed(1, "{1, -1}", "r = Reshape(x, s) y = Softmax(r)"), "samples would mix in Softmax");
  CheckFails(freed(1, "{1, -1}", "y = Reshape(x, s)"), "samples would run together in output \"y\"");
  CheckFails(freed(1, "{6, -1}", "y = Reshape(x, s)"), "samples would mix in Reshape");
  CheckFails(freed(2, "{2, -1}", "y = Reshape(x, s)"), "samples would mix in Reshape");
  CheckFails(freed(1, "{0, 1}", "m = ReduceMean(x, s) y = Sub(x, m)"), "samples would mix in ReduceMean");
  CheckFails(freed(1, "{0, 1}", "m = ReduceMax <keepdims = 0> (x) y = Div(x, m)"), "samples would mix in Div");
  CheckFails(freed(1, "{0, 1}", "t = Transpose(x) y = MatMul(x, t)"), "samples would mix in MatMul");
  RequireOk(freed(1, "{-1, 3}", "r = Reshape(x, s) y = Softmax(r)"));
  RequireOk(freed(1, "{0, 1}", "t = Transpose(x) y = Softmax <axis = 0> (t)"));
  // A loss.
  RequireOk(freed(1, "{0, 1}", "y = ReduceMean <keepdims = 0> (x)"));
  // A length, whose elements were never apart.
  RequireOk(freed(4, "{0, 1}", "y = Softmax <axis = 0> (x)"));
  RequireOk(freed(4, "{-1, 12}", "y = Reshape(x, s)"));
}

}  // namespace
}  // namespace graphopt::testing
