#include "absl/strings/match.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/passes/surgery.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

Model InFloat32(std::string_view text) {
  Model model = ValueOf(ModelFromText(absl::StrCat(R"(<ir_version: 13, opset_import: ["" : 26, "my" : 1]> )", text)));
  RequireOk(ConvertToFloat32(model));
  return ValueOf(ModelFromBytes(ValueOf(ModelToBytes(model))));
}

TEST_CASE("float16 leaves inputs, defaults, constants, attributes, bodies and sequences") {
  // 15360 is the bits of 1.
  const Model model = InFloat32(R"(g (float16[2] x, int32[2] k, bool c, float16[1] d = {15360})
      => (float16[2] y, seq(float16[2]) s) <float16 one = {15360}, int64[1] two = {2}> {
    filled = ConstantOfShape<value = float16[1] {15360}>(two)
    cast = Cast<to = 10>(k)
    sum = Sum(x, filled, cast, d)
    y = If(c) <then_branch = t () => (float16[2] a) <float16 inner = {15360}> { a = Add(sum, inner) },
               else_branch = e () => (float16[2] b) { b = Sub(sum, one) }>
    empty = SequenceEmpty<dtype = 10>()
    s = SequenceInsert(empty, y) })");
  CHECK_FALSE(absl::StrContains(ValueOf(ModelToText(model)), "float16"));
  const std::vector<Datum> inputs = {Tensor::Of<float>({2}, {0.25, 1}), Tensor::Of<int32_t>({2}, {4097, 100000}),
                                     Tensor::Scalar(DType::kBool, 1), model.defaults.at("d")};
  CHECK(std::get<Tensor>(ValueOf(Interpret(*model.graph, inputs))[0]) == Tensor::Of<float>({2}, {4100.25, 100004}));
}

TEST_CASE("an op that may depend on float16 keeps it") {
  const Model bits = InFloat32("g (float16[1] x) => (int16[1] y) { y = BitCast<to = 5>(x) }");
  const std::vector<Datum> one = {Tensor::Of<float>({1}, {1})};
  CHECK(std::get<Tensor>(ValueOf(Interpret(*bits.graph, one))[0]).IntAt(0) == 15360);

  const Model custom = InFloat32("g (float16[1] x) => (float16[1] y) <float16[1] t> { t = my.Op(x)  y = Neg(t) }");
  std::vector<std::string> steps;
  for (const Node& node : custom.graph->nodes()) {
    steps.push_back(absl::StrCat(node.op().name(), " ", Name(node.result()->type().dtype)));
  }
  CHECK(steps == std::vector<std::string>{"Cast float16", "Op float16", "Cast float", "Neg float"});
}

}  // namespace
}  // namespace graphopt::testing
