#include "graphopt/passes/surgery.h"

#include "absl/strings/str_join.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/onnx.h"
#include "passes/checking/compare.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

Model Reloaded(const Model& model) { return ValueOf(ModelFromBytes(ValueOf(ModelToBytes(model)))); }

// Such as "x:float[2] -> y:float[2]", as a file has it.
std::string Interface(const Model& model) {
  const Model read = Reloaded(model);
  std::vector<std::string> parts;
  for (const Value* input : read.graph->inputs()) parts.push_back(input->name() + ":" + input->type().ToString());
  parts.emplace_back("->");
  for (size_t i = 0; i < read.graph->outputs().size(); ++i) {
    parts.push_back(read.graph->output_names()[i] + ":" + read.graph->outputs()[i]->type().ToString());
  }
  return absl::StrJoin(parts, " ");
}

void CheckSameResults(const Model& before, const Model& after, const Tolerance& tolerance = {},
                      const std::vector<SampleOptions>& samples = {{1, 1, 6}, {2, 5, 7}}) {
  const Model read = Reloaded(after);
  for (const SampleOptions& options : samples) {
    const std::vector<Datum> inputs = ValueOf(SampleInputs(before, options));
    const std::vector<Datum> expected = ValueOf(Interpret(*before.graph, inputs));
    const std::vector<Datum> actual = ValueOf(Interpret(*read.graph, inputs));
    REQUIRE(actual.size() == expected.size());
    for (size_t i = 0; i < actual.size(); ++i) {
      const std::string mismatch = Compare(actual[i], expected[i], tolerance).mismatch;
      INFO(mismatch);
      CHECK(mismatch.empty());
    }
  }
}

TEST_CASE("a pinned symbol is pinned in every input", "[surgery]") {
  Model model = Parse("g (float[n,m] x, float[n,1] b) => (float[n,m] y) { y = Add(x, b) }");
  RequireOk(SetInputShapes(model, {{"x", {2, Dim::Symbol("width")}}}));
  CHECK(Interface(model) == "x:float[2,width] b:float[2,1] -> y:float[2,width]");
  CHECK(ValueOf(ModelToText(model)).find("[n") == std::string::npos);
}

TEST_CASE("a dim becomes dynamic only if it can vary", "[surgery]") {
  const auto reshaping_to = [](std::string_view target) {
    return Parse(
        absl::StrCat("g (float[1,2,4] x) => (float[1,8] y) <int64[2] s = ", target, "> { y = Reshape(x, s) }"));
  };
  Model flexible = reshaping_to("{-1, 8}");
  RequireOk(SetInputShapes(flexible, {{"x", {Dim::Symbol("n"), 2, 4}}}));
  CHECK(Interface(flexible) == "x:float[n,2,4] -> y:float[n,8]");

  Model rigid = reshaping_to("{1, 8}");
  CheckFails(SetInputShapes(rigid, {{"x", {1, Dim::Symbol("n"), 4}}}), "axis 1 of input \"x\" cannot be made dynamic");
  CheckFails(SetInputShapes(rigid, {{"x", {3, 2, 4}}}), "float[3,2,4] cannot be reshaped to [1,8]");
  CheckFails(SetInputShapes(rigid, {{"x", {8}}}), "cannot have the shape [8]");
  CheckFails(SetInputShapes(rigid, {{"x", {1, -2, 4}}}), "cannot have the shape");
  CheckFails(SetInputShapes(rigid, {{"z", {8}}}), "no input \"z\"; it has \"x\"");
  CHECK(Interface(rigid) == "x:float[1,2,4] -> y:float[1,8]");
}

TEST_CASE("sizes declared for an unknown op do not outlive the input's", "[surgery]") {
  Model model = Parse("g (float[7] x) => (float[7] y) <float[7] t> { t = test.Foo(x) y = Relu(t) }");
  RequireOk(SetInputShapes(model, {{"x", {Dim::Symbol("n")}}}));
  CHECK(ValueOf(ModelToText(model)).find("[7]") == std::string::npos);
}

TEST_CASE("an average past its image stays the same across opset 19", "[surgery]") {
  // ONNX Runtime's results.
  for (const auto& [from, to, expected] : {std::tuple(17, 19, 2.0F), std::tuple(19, 17, 3.0F)}) {
    Model model = Parse(
        "g (float[1,1,n] x) => (y) { y = AveragePool <kernel_shape = [3], strides = [2], count_include_pad = 1> (x) }",
        from);
    RequireOk(SetOpset(model, to));
    const auto average = [&](const std::vector<float>& x) {
      const Tensor image = Tensor::Of({1, 1, std::ssize(x)}, x);
      return std::get<Tensor>(ValueOf(Interpret(*Reloaded(model).graph, {image}))[0]).DoubleAt(0);
    };
    CHECK(std::abs(average({2, 4}) - expected) < 1e-6);
    CHECK(average({2, 4, 6}) == 4);
  }
}

constexpr std::string_view kChain = R"(g (float[n,4] x, float[4] b, float[1] k) => (float[?,4] y, float[1] z)
  <float[4] b = {1, 2, 3, 4}, float[1] k = {5}> {
  twice = Concat <axis = 0> (x, x)
  sum = Add(twice, b)
  y = Relu(sum)
  z = Neg(k)
})";

TEST_CASE("a subgraph keeps what its outputs need", "[surgery]") {
  Model model = Parse(kChain);
  CheckFails(ExtractSubgraph(model, {"nothing"}, {}), "no value \"nothing\"");
  CheckFails(ExtractSubgraph(model, {}, {"sum", "sum"}), "named twice");
  RequireOk(ExtractSubgraph(model, {"twice"}, {"sum"}));
  CHECK(OpNames(*model.graph) == "Add");
  CHECK(Interface(model) == "b:float[4] twice:float[2*n,4] -> sum:float[2*n,4]");
  CHECK(model.defaults.size() == 1);
}

TEST_CASE("dropping an output leaves the inputs", "[surgery]") {
  Model model = Parse(kChain);
  CheckFails(DropOutputs(model, {"sum"}), "no output \"sum\"");
  CheckFails(DropOutputs(model, {"y", "z"}), "no output would be left");
  RequireOk(DropOutputs(model, {"y"}));
  CHECK(OpNames(*model.graph) == "Neg");
  CHECK(Interface(model) == "x:float[n,4] b:float[4] k:float[1] -> z:float[1]");
}

TEST_CASE("frozen inputs are constants", "[surgery]") {
  Model model = Parse(kChain);
  CheckFails(FreezeInputs(model, {"x"}), "has no default");
  CheckFails(SetInputShapes(model, {{"k", {2}}}), "its default is float[1]");
  RequireOk(FreezeInputs(model, {"k"}));
  CHECK(model.graph->outputs()[1]->producer()->operand(0)->constant()->DoubleAt(0) == 5);
  CHECK(model.graph->inputs().size() == 2);
  RequireOk(FreezeInputs(model));
  CHECK(Interface(model).starts_with("x:float[n,4] ->"));
}

struct Retargeting {
  int from;
  int to;
  // Of `g (float[n,4,6] x) => (y)`.
  std::string_view initializers;
  std::string_view nodes;
  // Empty if that is up to a decomposition.
  std::string_view ops;
};

constexpr Retargeting kRetargetings[] = {
    {13, 12, "", "y = Softmax <axis = 1> (x)", "Transpose Softmax Transpose"},
    {11, 13, "", "y = Softmax <axis = 1> (x)", "Flatten Softmax Shape Reshape"},
    {14, 13, "", "s = Shape(x) y = Reshape <allowzero = 1> (x, s)", "Shape Reshape"},
    {15, 14, "", "y = Shape <start = 1, end = -1> (x)", ""},
    {15, 14, "", "y = Shape <end = -1> (x)", "Shape Slice"},
    {18, 12, "", "a, b, c, y = Split <axis = 2, num_outputs = 4> (x)", "Split"},
    {18, 13, "", "t = Concat <axis = 0> (x, x, x) a, y = Split <num_outputs = 2> (t)", ""},
    {18, 10, "int64[2] p = {1, 2}, int64[1] a = {-1}", "y = Pad(x, p, , a)", "Pad"},
    {18, 17, "int64[1] a = {1}", "y = ReduceMax <noop_with_empty_axes = 1> (x, a)", "ReduceMax"},
    {18, 9, "", "y = ReduceL1 <noop_with_empty_axes = 1> (x)", "Unsqueeze ReduceL1"},
    {13, 12, "int64[1] a = {1}", "b = Neg(a) y = Unsqueeze(x, b)", "Unsqueeze"},
    {18, 11, "int64[1] s = {9}", "y = Resize <axes = [2], mode = \"linear\"> (x, , , s)", "Shape Concat Gather Resize"},
    {18, 10, "float[1] s = {2}", "y = Resize <axes = [1]> (x, , s)", "Resize"},
    {13, 9, "float[3] s = {1, 1, 3}", "y = Resize(x, , s)", "Upsample"},
    {13, 7, "float[3] s = {1, 1, 3}", "y = Resize(x, , s)", "Upsample"},
    {9, 13, "float[3] s = {1, 1, 3}", "y = Upsample(x, s)", "Resize"},
    {13, 10, "", "m = ReduceMean <keepdims = 0> (x) y = Clip(x, m)", "ReduceMean Max Min"},
    {14, 11, "", "i = Cast <to = 7> (x) y = Relu(i)", ""},
    {20, 11, "", "y = Gelu(x)", ""},
    {17, 9, "float[6] s = {1, 2, 3, 4, 5, 6}", "y = LayerNormalization(x, s)", ""},
    {18, 13, "bool c = {1}",
     "y = If(c) <then_branch = t () => (float[n,4,6] a) { a = Mish(x) }, "
     "else_branch = e () => (float[n,4,6] b) { b = Neg(x) }>",
     "If"},
};

TEST_CASE("what an opset lacks is rebuilt", "[surgery]") {
  for (const Retargeting& test : kRetargetings) {
    INFO(test.nodes << " to opset " << test.to);
    const Model before =
        Parse(absl::StrCat("g (float[n,4,6] x) => (y) <", test.initializers, "> { ", test.nodes, " }"), test.from);
    Model after = before.Clone();
    RequireOk(SetOpset(after, test.to));
    CHECK(Reloaded(after).opset == test.to);
    if (!test.ops.empty()) CHECK(OpNames(*after.graph) == test.ops);
    CheckSameResults(before, after);
  }
}

TEST_CASE("a Reshape without allowzero still gives empty tensors their shape", "[surgery]") {
  const Model before = Parse(R"(g (float[n,m] x) => (float[m,n] y) <int64[2] swap = {1, 0}> {
    s = Shape(x)
    t = Gather(s, swap)
    y = Reshape <allowzero = 1> (x, t)
  })");
  Model after = before.Clone();
  RequireOk(SetOpset(after, 13));
  CheckSameResults(before, after, {}, {{1, 2, 3}, {1, 0, 3}, {1, 2, 0}});
}

TEST_CASE("an op without a struct moves if only its types changed", "[surgery]") {
  Model model = Parse(R"(g (float[1,1,4,4] x, float[1,5] r) => (float[1,1,2,2] y) {
    y = MaxRoiPool <pooled_shape = [2, 2]> (x, r)
  })",
                      21);
  for (const int opset : {22, 9}) {
    RequireOk(SetOpset(model, opset));
    CHECK(OpNames(*Reloaded(model).graph) == "MaxRoiPool");
  }
}

TEST_CASE("the IR version follows the opset", "[surgery]") {
  Model model = Parse(R"(<ir_version: 8, opset_import: ["": 17]> g (float[1] x) => (float[1] y) { y = Relu(x) })");
  for (const auto& [opset, version] : {std::pair{23, 11}, std::pair{11, 6}}) {
    RequireOk(SetOpset(model, opset));
    CHECK(ValueOf(ModelToText(model)).find(absl::StrCat("ir_version: ", version)) != std::string::npos);
  }
}

TEST_CASE("one refusal names every node that an opset cannot express", "[surgery]") {
  Model model = Parse(R"(g (float[2,3] x, int64[1] a) => (y, z) {
    y = Unsqueeze(x, a)
    z = ArgMax <select_last_index = 1> (x)
  })",
                      13);
  const absl::Status status = SetOpset(model, 11);
  CheckFails(status, "Unsqueeze -> \"y\": its axes must be a constant before opset 13");
  CheckFails(status, "ArgMax -> \"z\": its attribute select_last_index needs a later opset");
  CHECK(model.opset == 13);
  CheckFails(SetOpset(model, 99), "there is no opset 99");
}

TEST_CASE("a Max that is known to broadcast needs opset 8", "[surgery]") {
  Model dynamic = Parse("g (float[n,4] x, float s) => (y) { y = Max(x, s) }");
  CheckFails(SetOpset(dynamic, 7), "does not broadcast");
  // The size of `part` shows only once its end has become an attribute.
  Model late = Parse(R"(g (float[4] x, float[1] s) => (y) <int64[1] start = {0}, float[1] real = {2.5}> {
    whole = Ceil(real)
    end = Cast <to = 7> (whole)
    part = Slice(x, start, end)
    y = Max(part, s)
  })");
  CheckFails(SetOpset(late, 7), "does not broadcast");
}

TEST_CASE("branches of different shapes need opset 11", "[surgery]") {
  Model model = Parse(R"(g (bool c, float[2] x, float[3] z) => (float[?] y) {
    y = If(c) <then_branch = t () => (float[2] a) { a = Neg(x) }, else_branch = e () => (float[3] b) { b = Neg(z) }>
  })");
  RequireOk(SetOpset(model, 11));
  CheckFails(SetOpset(model, 10), "its branches must give the same shapes");
}

// Each op with the element type of its first result.
std::string OpsAndTypes(const Graph& graph) {
  std::vector<std::string> parts;
  Walk(graph, [&](const Node& node) {
    if (node.num_operands() > 0)
      parts.push_back(absl::StrCat(node.op().name(), ":", Name(node.result()->type().dtype)));
  });
  return absl::StrJoin(parts, " ");
}

TEST_CASE("float16 is used where it is safe", "[surgery]") {
  constexpr std::array<std::string_view, 3> kCases[] = {
      {"float[2] w = {0.5, 3}", "a = Mul(x, w) y = Add(a, x)", "Cast:float16 Mul:float16 Add:float16 Cast:float"},
      {"", "a = Relu(x) b = Celu(a) y = Neg(b)",
       "Cast:float16 Relu:float16 Cast:float Celu:float Cast:float16 Neg:float16 Cast:float"},
      {"float[2] s = {1, 1.4999}", "y = Resize(x, , s)", "Cast:float16 Resize:float16 Cast:float"},
      {"float[2] mask = {-3e38, -3e38}", "a = Add(x, mask) b = Softmax(a) y = Neg(b)",
       "Add:float Softmax:float Cast:float16 Neg:float16 Cast:float"},
      {"float tiny = {1e-12}", "a = Sub(x, x) b = Add(a, tiny) y = Log(b)",
       "Cast:float16 Sub:float16 Cast:float Add:float Log:float"},
      {"float k = {1025.5}", "s = Shape(x) f = Cast <to = 1> (s) y = Mul(f, k)", "Shape:int64 Cast:float Mul:float"},
      {"bool c = {1}",
       "y = If(c) <then_branch = t () => (float[n,2] a) { a = Neg(x) }, "
       "else_branch = e () => (float[n,2] b) { b = Identity(x) }>",
       "If:float Cast:float16 Neg:float16 Cast:float Cast:float16 Identity:float16 Cast:float"},
  };
  for (const auto& [initializers, nodes, expected] : kCases) {
    INFO(nodes);
    const Model before = Parse(absl::StrCat("g (float[n,2] x) => (y) <", initializers, "> { ", nodes, " }"), 18);
    Model after = before.Clone();
    RequireOk(ConvertToFloat16(after));
    CHECK(OpsAndTypes(*after.graph) == expected);
    CHECK(Interface(after) == Interface(before));
    CheckSameResults(before, after, {1e-2, 1e-2});
  }
}

}  // namespace
}  // namespace graphopt::testing
