#include "graphopt/ir/target.h"

#include "graphopt/passes/pipelines.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

std::string OpsFor(const Target& target, std::string_view text, const Pipeline& pipeline = DefaultPipeline()) {
  Model model = Parse(text, 25);
  RequireOk(PassManager(model, {.target = target}).Run(pipeline));
  return OpNames(*model.graph);
}

TEST_CASE("a rewrite adds only what its target accepts", "[target]") {
  constexpr const char* kSwish = "g (float[4] x) => (float[4] y) { s = Sigmoid(x) y = Mul(x, s) }";
  CHECK(OpsFor(Target::Onnx(), kSwish) == "Swish");
  CHECK(OpsFor(Target::OnnxRuntime(), kSwish) == "Sigmoid Mul");
  Target older = Target::Onnx();
  older.versions[""] = 24;
  CHECK(OpsFor(older, kSwish) == "Sigmoid Mul");
  Target picky = Target::Backend("picky");
  CHECK(OpsFor(picky, kSwish) == "Swish");
  picky.check = [](const Node& node, int /*opset*/) {
    return node.op().name() == "Swish" ? Unsupported("it is slow") : absl::OkStatus();
  };
  CHECK(OpsFor(picky, kSwish) == "Sigmoid Mul");
}

TEST_CASE("a spelled-out normalization stays whole for a target that fuses it", "[target]") {
  constexpr const char* kScaledByOne =
      R"(g (float[2,4] x, float[2,4] v) => (float[2,4] y) <float one = {1}, float e = {0.5}> {
    m = ReduceMean(v) a = Add(m, e) r = Sqrt(a) d = Div(x, r) y = Mul(d, one) })";
  CHECK(OpsFor(Target::OnnxRuntime(), kScaledByOne) == "ReduceMean Add Sqrt Div Mul");
  CHECK(OpsFor(Target::Onnx(), kScaledByOne) == "ReduceMean Add Sqrt Div");
}

TEST_CASE("ops are matched and made by name, and standard ONNX takes no other domain", "[target]") {
  OpRegistry ops = OpRegistry::Builtin();
  ops.Register(OpClosures{.name = "Fused", .domain = "test"});
  const Pattern x = Any();
  const Rule rule{
      "fuse", "A Relu and an unknown op are one.", Op("test", "Unknown", {Op("", "Relu", {x})}),
      [&](const Match& m, Builder& b) -> Rewrite { return b.Add(ValueOf(ops.Make("test", "Fused")), m[x]); }};
  const Pipeline pipeline = {{{RewritePass("mine", "Applies it.", {rule})}}};
  constexpr const char* kText = "g (float[4] x) => (float[4] y) { r = Relu(x) u = test.Unknown(r) y = test.Other(u) }";
  CHECK(OpsFor(Target::OnnxRuntime(), kText, pipeline) == "Fused Other");
  CHECK(OpsFor(Target::Onnx(), kText, pipeline) == "Relu Unknown Other");
}

}  // namespace
}  // namespace graphopt::testing
