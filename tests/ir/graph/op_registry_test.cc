#include "graphopt/ir/op_registry.h"

#include "graphopt/ir/builder.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/ir/op_context.h"
#include "graphopt/ir/ops/activations.h"
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/elementwise.h"
#include "graphopt/ir/ops/normalization.h"
#include "ir/eval/work.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

// x * factor + the attribute "shift".
OpClosures Scale(int version, double factor) {
  return {.name = "Scale",
          .domain = "test",
          .version = version,
          .required_operands = 1,
          .infer = [](const Attributes&, InferContext& c) { return c.Yield(c.dtype(0), c.dims(0)); },
          .evaluate =
              [factor](const Attributes& attributes, EvalContext& c) {
                const auto* shift = std::get_if<float>(FindAttribute(attributes, "shift"));
                return c.YieldDoubles({c.tensor(0).DoubleAt(0) * factor + (shift ? *shift : 0)});
              },
          .cost = [](const Attributes&, CostContext& c) { c.AddProducts(c.dims(0), {7}); }};
}

OpRegistry TwoVersions() {
  OpRegistry ops = OpRegistry::Builtin();
  ops.Register(Scale(4, 100));
  ops.Register(Scale(2, 10));
  return ops;
}

// The registry is gone by the time that the model is used.
Model LoadScale(int version) {
  return ValueOf(ModelFromText(absl::StrCat(R"(<ir_version: 10, opset_import: ["": 21, "test": )", version,
                                            "]> g (float[1] x) => (float[1] y) { y = test.Scale <shift = 0.5> (x) }"),
                               TwoVersions()));
}

double OfThree(const Model& model) {
  return std::get<Tensor>(ValueOf(Interpret(*model.graph, {Tensor::Of<float>({1}, {3})}))[0]).DoubleAt(0);
}

TEST_CASE("a node gets the definition that is in force in its domain's version", "[registry]") {
  CHECK(LoadScale(1).graph->last()->Is<ops::Opaque>());
  CHECK(OfThree(LoadScale(2)) == 30.5);
  CHECK(OfThree(LoadScale(3)) == 30.5);
  CHECK(OfThree(LoadScale(4)) == 300.5);
  CHECK(MultiplyAdds(*LoadScale(4).graph->last()) == 7);
  CHECK(OfThree(ValueOf(ModelFromBytes(ValueOf(ModelToBytes(LoadScale(3))), TwoVersions()))) == 30.5);
}

TEST_CASE("ops are made by name", "[registry]") {
  const OpRegistry ops = TwoVersions();
  CHECK(ValueOf(ops.Make("", "LeakyRelu", {{"alpha", 0.5F}})) == ops::LeakyRelu{0.5F});
  CheckFails(ops.Make("", "LeakyRelu", {{"beta", 0.5F}}).status(), R"(it has no attribute "beta")");
  CheckFails(ops.Make("", "LeakyRelu", {{"alpha", int64_t{1}}}).status(), "wrong type");
  CheckFails(ops.Make("test", "Relu").status(), R"(no op "Relu")");
  const Attribute a{"a", 1.0F}, b{"b", 2.0F};
  CHECK(ValueOf(ops.Make("test", "Scale", {a, b})) == ValueOf(ops.Make("test", "Scale", {b, a})));
  CHECK(ValueOf(ops.Make("test", "Scale", {a})) != ValueOf(ops.Make("test", "Scale", {b})));
  CHECK(ValueOf(ops.Make("test", "Scale", {}, 2)) != ValueOf(ops.Make("test", "Scale")));
}

TEST_CASE("export imports the version that an op needs, or says that it cannot", "[registry]") {
  const auto append_newest = [](Model& model, Value* x) {
    model.graph->SetOutputs({Builder(*model.graph).Add(ValueOf(TwoVersions().Make("test", "Scale")), x)}, {"y"});
  };
  Model built;
  append_newest(built, built.graph->AddInput("x", {DType::kFloat32, Dims{1}}));
  CHECK(OfThree(ValueOf(ModelFromBytes(ValueOf(ModelToBytes(built)), TwoVersions()))) == 300);
  Model older = LoadScale(2);
  append_newest(older, older.graph->outputs()[0]);
  CheckFails(ModelToBytes(older).status(), "needs version 4");
}

struct OwnRelu {
  static constexpr OpInfo kInfo = ops::Relu::kInfo;
};

TEST_CASE("two structs of one name are two ops", "[registry]") {
  CHECK(Operator(OwnRelu{}).Is<OwnRelu>());
  CHECK_FALSE(Operator(OwnRelu{}).Is<ops::Relu>());
}

TEST_CASE("a choice of kernel stays with its node, and tells nodes apart", "[registry]") {
  const Operator plain = ops::Softmax{}, chosen = plain.WithKernel(OwnRelu{});
  CHECK(chosen != plain);
  CHECK(chosen == plain.WithKernel(OwnRelu{}));
  Graph graph;
  graph.SetOutputs({Builder(graph).Add(chosen, graph.AddInput("x", {DType::kFloat32, Dims{2, 3}}))});
  CHECK(graph.Clone()->last()->op().RunsOn<OwnRelu>());
}

}  // namespace
}  // namespace graphopt::testing
