#include "absl/strings/substitute.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/lowering/backend_passes.h"
#include "tests/backends/harness.h"
#include "tests/testing/seeded_constants.h"

namespace graphopt::onednn {
namespace {

using testing::OpNames;

Model Widened(const std::string& text) {
  Model model = testing::ParseWithConstants(text);
  testing::RequireOk(PassManager(model, {.verify = true}).Run(WidenFloatsPass()).status());
  return model;
}

double RunOn(const Model& model, DType dtype, double x) {
  const std::vector<Datum> results = testing::ValueOf(Interpret(*model.graph, {Tensor::Scalar(dtype, x)}));
  return std::get<Tensor>(results[0]).DoubleAt(0);
}

TEST_CASE("narrow floats are cast only at the edges of a model", "[widen]") {
  for (const char* type : {"float16", "bfloat16"}) {
    const std::string text = absl::Substitute(
        "g ($0[5,40] x, $0[40] const_w) => ($0[5,40] y) { a = Mul(x, const_w) b = Tanh(a) y = Add(b, x) }", type);
    const Model model = Widened(text);
    CHECK(OpNames(*model.graph) == "Cast Mul Tanh Add Cast");
    CHECK(Name(model.graph->outputs()[0]->type().dtype) == type);
    for (const Node& node : model.graph->nodes()) {
      if (node.Is<ops::Constant>()) CHECK(node.result()->type().dtype == DType::kFloat32);
    }
    testing::CheckOnednn(text, {.tolerance = 2e-2});
  }
}

TEST_CASE("results stay wide between ops", "[widen]") {
  // 300 * 300 is beyond float16.
  const Model model = Widened("g (float16 x) => (float16 y) { square = Mul(x, x) y = Div(square, x) }");
  CHECK(RunOn(model, DType::kFloat16, 300) == 300);
}

TEST_CASE("the model's own cast to a narrow type still rounds", "[widen]") {
  const Model model = Widened("g (float x) => (float y) { a = Cast<to=10>(x) b = Neg(a) y = Cast<to=1>(b) }");
  CHECK(OpNames(*model.graph) == "Cast Cast Neg");
  CHECK(RunOn(model, DType::kFloat32, 2049) == -2048);
}

TEST_CASE("ops whose meaning depends on the type keep it", "[widen]") {
  for (const char* call : {"y = Shape(x)", "y = CastLike(f, x)", "y = SequenceConstruct(x)", "y = BitCast<to=4>(x)"}) {
    const Model model = Widened(absl::Substitute("g (float16[3] x, float[3] f) => (y) { $0 }", call));
    CHECK(model.graph->num_nodes() == 1);
  }
}

TEST_CASE("bodies are widened, and carry narrow values", "[widen]") {
  const std::string text = R"(
    g (float16[70] x, float16[70] const_w) => (float16[70] y) <int64 trips = {3}, bool always = {1}> {
      y = Loop(trips, always, x) <body = b (int64 i, bool go, float16[70] v) => (bool again, float16[70] next) {
        again = Identity(go) a = Mul(v, const_w) next = Tanh(a) }> })";
  const Model model = Widened(text);
  CHECK(OpNames(*model.graph) == "Loop");
  CHECK(OpNames(model.graph->last()->body(0)) == "Identity Cast Mul Tanh Cast");
  testing::CheckOnednn(text, {.tolerance = 1e-2});
}

}  // namespace
}  // namespace graphopt::onednn
