// Import and export.
#include "graphopt/ir/ops/core.h"
#include "graphopt/ir/ops/normalization.h"
#include "tests/ir/onnx/models.h"

namespace graphopt::testing {
namespace {

TEST_CASE("nodes are sorted on import, by what their bodies read too", "[onnx]") {
  const Model model = Parse(R"(g (bool c, float[1] x) => (y) {
    y = If(c) <then_branch = t () => (p) { p = Abs(b) }, else_branch = e () => (q) { q = Neg(b) }>
    b = Exp(a)
    a = Neg(x)
  })");
  CHECK(OpNames(*model.graph) == "Neg Exp If");
}

TEST_CASE("a malformed graph is refused with its cause", "[onnx]") {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"{ a = Neg(y)  y = Neg(a) }", "part of a cycle"},
      {"{ y = Neg(y) }", "part of a cycle"},
      {"{ y = Neg(z) }", R"(it reads "z", which nothing defines)"},
      {"{ z = Neg(x) }", R"(nothing defines the output "y")"},
      {"{ y = Neg(x)  y = Abs(x) }", R"(the name "y" is defined twice)"},
      {"{ x = Constant<value_float = 1.0>()  y = Neg(x) }", R"(the name "x" is defined twice)"},
      {"<float w = {1}, float w = {2}> { y = Neg(w) }", "defined twice"},
      {"<float[3] w = {1}> { y = Neg(w) }", R"(initializer "w": it has 4 bytes of data, but float[3] takes 12)"},
      {"<float[3] unused = {1}> { y = Neg(x) }", R"(initializer "unused": it has 4 bytes)"},
      {"<float[2] x = {1, 2}, float[2] x = {3, 4}> { y = Neg(x) }", "defined twice"},
      {"{ y = MeanVarianceNormalization<axes = [7]>(x) }", "axis 7 is out of range"},
      {"<float[-1] w = {1}> { y = Neg(w) }", "impossible"},
      {"{ y = Neg<axis = 1>(x) }", "axis"},
      {"{ y = Flatten<axis = 1.0>(x) }", "axis"},
      {"{ z, y = Split<num_outputs = 1>(x) }", "num_outputs is 1, but it has 2"},
      {"{ y = Constant() }", "exactly one value"},
      {"{ y = Flatten<axis: int = @a>(x) }", "is in no function"},
      {"{ y = Scan<num_scan_inputs = 1, body = b (a, c) => (d) { d = Neg(a) }>(x) }", "its body has 2 inputs"},
      {"{ y = Scan<num_scan_inputs = 1, body = b (a) => (d) { d = Softmax<axis = 3>(a) }>(x) }", "axis 3 is out"},
      {R"({ y = test.F(x) } <domain: "test", opset_import: ["": 21, "test": 1]>
          F (a) => (b) { b = SequenceMap<body = g (c) => (d) { d = test.F(c) }>(a) })",
       "is recursive"},
      {"{ y = Not(x) }", "cannot be float[2]"},
      {"{ y = Cast<to = 99>(x) }", "99"},
      {"<float[3] w = {1, 2, 3}> { y = Add(x, w) }", "do not broadcast"},
      {R"({ y = test.F(x) } <domain: "test", opset_import: ["test": 1]> F (a) => (b) { b = test.F(a) })",
       "is recursive"},
  };
  for (const auto& [body, cause] : cases) {
    INFO(body);
    CheckFails(Import(Proto(absl::StrCat("g (float[2] x) => (float[2] y) ", body))).status(), cause);
  }
  CheckFails(Import(Proto("g (float x) => (float x) {}", kLatestOpset + 1)).status(), "this build reads 1 to");
  CheckFails(Import(Proto("g (float[-2] x) => (x) {}")).status(), "impossible sizes");
  CheckFails(Import(Proto("g (float[4294967296,4294967296] x) => (x) {}")).status(), "impossible sizes");
}

TEST_CASE("a branch may be wrong for the shapes that do not take it", "[onnx]") {
  const auto with_condition = [](std::string_view condition) {
    return Import(Proto(absl::StrCat("g (float[n] x, int64 k) => (y) <int64 two = {2}> {", condition, R"(
        c = Equal(s, two)
        y = If(c) <then_branch = t () => (a) { a = Softmax<axis = 1>(x) }, else_branch = e () => (b) { b = Neg(x) }> })")));
  };
  RequireOk(with_condition("s = Size(x)").status());
  CheckFails(with_condition("s = Neg(k)").status(), "axis 1 is out of range");
}

TEST_CASE("a file that is no model says what it is", "[onnx]") {
  CheckFails(ModelFromBytes("").status(), "empty");
  CheckFails(ModelFromBytes("version https://git-lfs.github.com/spec/v1").status(), "git lfs pull");
  CheckFails(ModelFromText("version https://git-lfs.github.com/spec/v1").status(), "git lfs pull");
  CheckFails(ModelFromBytes("<!DOCTYPE html>").status(), "HTML");
  CheckFails(ModelFromBytes("PK\3\4").status(), "zip");
  CheckFails(ModelFromBytes("<ir_version: 10>").status(), ".onnxtxt");
  const TemporaryFolder folder;
  CheckFails(LoadModel(folder / "absent.onnx").status(), "absent.onnx");
  CheckFails(LoadModel(folder.path()).status(), "directory");
}

TEST_CASE("a damaged file is refused or loads as a valid graph", "[onnx]") {
  const std::string bytes = Proto(R"(g (bool c, float[n,2] x) => (float[n] y) <int64[1] axes = {1}> {
    y = If(c) <then_branch = t () => (float[n] p) { p = ReduceSum<keepdims = 0>(x, axes) },
               else_branch = e () => (float[n] q) { a, b = Split<axis = 1, num_outputs = 2>(x)  q = Squeeze(b, axes) }>
  })")
                                .SerializeAsString();
  const size_t whole_graph = bytes.rfind("\x42\x04");  // The default opset's import follows it.
  for (size_t size = 0; size <= whole_graph; ++size) REQUIRE_FALSE(ModelFromBytes(bytes.substr(0, size)).ok());
  for (size_t at = 0; at < bytes.size(); ++at) {
    for (const char damage : {'\0', '\1', '\x7F'}) {
      const absl::StatusOr<Model> model = ModelFromBytes(std::string(bytes).replace(at, 1, 1, damage));
      if (model.ok()) RequireOk(Verify(*model->graph));
    }
  }
}

TEST_CASE("local functions are inlined with their default attributes", "[onnx]") {
  const Model model = ValueOf(Import(Proto(R"(
    g (float[1] x) => (float[1] y) { a = test.Scale(x)  b = test.Scale<by = 3.0>(a)  y = test.Outer(b) }
    <domain: "test", opset_import: ["": 21]>
    Scale <by: float = 2.0> (p) => (q) { k = Constant<value_float: float = @by>()  q = Mul(p, k) }
    <domain: "test", opset_import: ["": 21, "test": 1]>
    Outer <factor: float = 5.0, absent> (p) => (q) {
      r = test.Scale<by: float = @factor>(p)
      s = test.Scale<by: float = @absent>(r)
      q = test.Scale(s)
    })")));
  CHECK(RunOnce(model, {Floats({1})}) == Floats({2 * 3 * 5 * 2 * 2}));
  CHECK(Export(model).functions().empty());
}

TEST_CASE("a function is inlined under the model's opsets, unless that changes its meaning", "[onnx]") {
  const auto with_body = [](std::string_view imports, std::string_view nodes) {
    return ValueOf(Import(Proto(absl::StrCat(R"(g (float[1] x) => (float[1] y) { y = test.F(x) }
      <domain: "test", opset_import: ["": 21]> Negate <k: float = 1.0> (p) => (q) { q = Neg(p) }
      <domain: "test", opset_import: ["test": 1, )",
                                             imports, "]> F (a) => (b) {", nodes, "}"))));
  };
  CHECK(RunOnce(with_body(R"("": 13)", "c = test.Negate(a)  b = Relu(c)"), {Floats({-2})}) == Floats({2}));
  const onnx::ModelProto foreign = Export(with_body(R"("other": 7)", "b = other.Op(a)"));
  CHECK(foreign.graph().node(0).op_type() == "Op");
  CHECK(foreign.opset_import().rbegin()->version() == 7);

  onnx::ModelProto kept;
  REQUIRE(kept.ParseFromString(ValueOf(ModelToBytes(with_body(R"("": 11)", "c = test.Negate(a)  b = Softmax(c)")))));
  CHECK(kept.graph().node(0).op_type() == "F");
  CHECK(kept.graph().node(0).overload().empty());
  REQUIRE(kept.functions_size() == 2);
  CHECK(kept.functions(0).opset_import(1).version() == 11);
  CHECK(kept.functions(1).name() == "Negate");
}

TEST_CASE("a domain that the model does not import is imported", "[onnx]") {
  const onnx::ModelProto proto = Export(ValueOf(Import(Proto("g (float x) => (float y) { y = trt.plugins.Op(x) }"))));
  CHECK(proto.opset_import().rbegin()->domain() == "trt.plugins");
}

TEST_CASE("sizes that are declared as -1 are left blank, so that ONNX's checker does not compute with them", "[onnx]") {
  onnx::ModelProto proto = Export(ValueOf(Import(Proto(R"(g (float[-1,2,-1] x) => (float[-1,-1] y)
    <int64[2] target = {0, -1}> { y = Reshape(x, target) })"))));
  CHECK_NOTHROW(onnx::checker::check_model(proto, true));
  CHECK_FALSE(proto.graph().input(0).type().tensor_type().shape().dim(0).has_dim_value());
}

TEST_CASE("an output is refused that only an Identity of a later opset could name", "[onnx]") {
  Model model = Parse("g (float[1] x) => (seq(float[1]) y) { y = SequenceConstruct(x) }", 13);
  model.graph->SetOutputs({model.graph->outputs()[0], model.graph->outputs()[0]}, {"y", "z"});
  CheckFails(ModelToBytes(model).status(), R"(output "z" needs an Identity)");
  model.opset = 14;
  RequireOk(ModelToBytes(model).status());
}

TEST_CASE("an op that ONNX defines by a function runs with its bodies and their captures", "[onnx]") {
  const Model model = Parse(R"(<ir_version: 13, opset_import: ["": 26, "ai.onnx.preview": 1]>
    g (float[1] gain) => (y) <float[1,1,1,1] x = {3}> {
      y = ai.onnx.preview.FlexAttention<prob_mod = f (float[1,1,1,1] p) => (float[1,1,1,1] q) { q = Mul(p, gain) }>(x, x, x)
    })");
  CHECK(RunOnce(model, {Floats({5})}).DoubleAt(0) == 15);
}

TEST_CASE("an initializer that is listed as an input is a default from IR version 4 on", "[onnx]") {
  constexpr std::string_view kGraph = "g (float[1] x, float[1] w) => (float[1] y) <float[1] w = {2}> { y = Mul(x, w) }";
  const Model old = ValueOf(Import(Proto(kGraph, 8, 3)));
  CHECK(old.graph->inputs().size() == 1);
  CHECK(RunOnce(old, {Floats({3})}) == Floats({6}));
  CHECK(Export(old).ir_version() == 3);
  CHECK(Export(old).graph().input_size() == 2);

  const Model current = ValueOf(Import(Export(ValueOf(Import(Proto(kGraph))))));
  CHECK(current.defaults.at("w") == Floats({2}));
  CHECK(RunOnce(current, {Floats({3}), Floats({5})}) == Floats({15}));
}

TEST_CASE("unknown ops and metadata come back as they were", "[onnx]") {
  onnx::ModelProto proto = Proto(R"(g (float[batch,2] x) => (float[rows,2] y) <float[batch,7] b> {
    [custom] a, "", b = test.Op<n = 1, f = [0.5], s = "text", t = int8[1] {3}, ty: type_proto = seq(float[2])>(x, "", x)
    y = Neg(a)
  })");
  proto.set_producer_name("maker");
  proto.set_model_version(7);
  proto.mutable_graph()->set_doc_string("about the graph");
  proto.mutable_graph()->mutable_input(0)->set_doc_string("about the input");
  onnx::NodeProto& node = *proto.mutable_graph()->mutable_node(0);
  node.set_doc_string("about the node");
  for (auto* entry : {proto.add_metadata_props(), node.add_metadata_props()}) {
    entry->set_key("key");
    entry->set_value("value");
  }
  // The parser has other ways to say the same.
  proto.mutable_graph()->mutable_node(1)->clear_domain();
  onnx::TensorProto& tensor = *node.mutable_attribute(3)->mutable_t();
  tensor.clear_name();
  tensor.clear_int32_data();
  tensor.set_raw_data("\3");
  const Model model = ValueOf(Import(proto));
  CHECK(model.graph->first()->Is<ops::Opaque>());
  CHECK_FALSE(model.graph->first()->IsDeterministic());
  CHECK(Export(model).SerializeAsString() == proto.SerializeAsString());
}

TEST_CASE("inferred types are written unless they make the file grow", "[onnx]") {
  for (const auto& [length, declared] : {std::pair{10, 10}, std::pair{1000, 1}}) {
    std::string text = "g (float[batch,3] x) => (float[batch,3] y) <float[batch,3] v0> { v0 = test.Foo(x) ";
    for (int i = 1; i < length; ++i) absl::StrAppend(&text, "v", i, " = Neg(v", i - 1, ") ");
    const Model model = Parse(absl::StrCat(text, "y = Neg(v", length - 1, ") }"));
    CHECK(Export(model).graph().value_info_size() == declared);
  }
}

TEST_CASE("dynamic dims are declared by name, but for the length of a transformer's sequences", "[onnx]") {
  for (const auto& [last, name] : {std::pair{"Mul", "length"}, std::pair{"LayerNormalization", ""}}) {
    const Model model = Parse(
        absl::StrCat("g (float[batch,length,4] x, float[4] s) => (float[batch,length,4] y) { sum = Add(x, x) y = ",
                     last, "(sum, s) }"),
        21);
    const onnx::TensorShapeProto shape = Export(model).graph().value_info(0).type().tensor_type().shape();
    CHECK(shape.dim(0).dim_param() == "batch");
    CHECK(shape.dim(1).dim_param() == name);
    CHECK(shape.dim(2).dim_value() == 4);
  }
}

TEST_CASE("true sizes are not declared where ONNX's checker would infer others", "[onnx]") {
  const Model model = Parse(R"(g (float[1,1,2] x) => (float[?,?,?] y) {
    pooled = MaxPool <kernel_shape = [1], strides = [2], ceil_mode = 1> (x)
    y = Neg(pooled)
  })",
                            18);
  CHECK(model.graph->outputs()[0]->type().ToString() == "float[1,1,1]");
  CHECK_FALSE(Export(model).graph().value_info(0).type().tensor_type().shape().dim(2).has_dim_value());
}

TEST_CASE("outputs keep their names when they are inputs, constants or each other", "[onnx]") {
  const Model model =
      Parse(R"(g (float[1] x) => (float[1] x, float[1] w, float[1] a, float[1] b, float[1] c, float[1] a)
    <float[1] w = {4}> { a = Neg(x)  b = Identity(a)  c = Identity(x) })");
  for (Node& node : model.graph->nodes()) {
    if (!node.Is<ops::Identity>()) continue;
    model.graph->ReplaceAllUses(node.result(), node.operand(0));
    model.graph->Erase(node);
  }
  const Model again = ValueOf(Import(Export(model)));
  CHECK(again.graph->output_names() == std::vector<std::string>{"x", "w", "a", "b", "c", "a"});
  std::vector<double> values;
  for (const Datum& output : ValueOf(Interpret(*again.graph, {Floats({1})}))) {
    values.push_back(std::get<Tensor>(output).DoubleAt(0));
  }
  CHECK(values == std::vector<double>{1, 4, -1, -1, 1, -1});
}

TEST_CASE("a text model may have a byte-order mark, any line ends and an extension in capitals", "[onnx]") {
  const TemporaryFolder folder;
  for (const char* end : {"\n", "\r\n", "\r"}) {
    RequireOk(
        WriteFile(folder / "M.ONNXTXT", absl::StrCat("\xEF\xBB\xBF", R"(<ir_version: 10, opset_import: ["": 18]> # A)",
                                                     end, "g (float x) => (float y) { y = Neg(x) }", end)));
    CHECK(OpNames(*ValueOf(LoadModel(folder / "M.ONNXTXT")).graph) == "Neg");
  }
}

TEST_CASE("odd names and numbers survive the text form", "[onnx]") {
  const std::string names[] = {"float",       "1",   "a.b/c:0", "with space", "quote\"and\\",
                               "line\nbreak", "# é", "inf",     "ints"};
  const Tensor numbers = Floats({-0.0F, 1e-45F, 3.4028235e38F, 0.1F, 1e10F, -HUGE_VALF, NAN});
  for (const std::string& name : names) {
    INFO(name);
    Model model;
    Builder b(*model.graph);
    Value* x = model.graph->AddInput(name, {DType::kFloat32, Dims{Dim::Symbol(name + "n")}});
    Value* y = b.AddNode({.op = ops::Mul{}, .operands = {b.Constant(numbers), x}, .origin = {name}})[0];
    model.graph->SetOutputs({y}, {name + name + "y"});
    const Model again = ValueOf(ModelFromText(ValueOf(ModelToText(model))));
    CHECK(again.graph->inputs()[0]->name() == name);
    CHECK(again.graph->inputs()[0]->type().ToString() == x->type().ToString());
    CHECK(again.graph->output_names() == model.graph->output_names());
    CHECK(again.graph->last()->origin().name == name);
    CHECK(WeightOf(again) == numbers);
  }
}

TEST_CASE("every element type survives both forms", "[onnx]") {
  for (int number = 1; DTypeFromNumber(number); ++number) {
    const DType dtype = *DTypeFromNumber(number);
    INFO(Name(dtype));
    const bool is_number = IsFloat(dtype) || IsInteger(dtype);
    const Tensor tensor = is_number ? Tensor::FromDoubles(dtype, {3}, {1, -2, 0.5}) : Tensor(dtype, {3});
    Model model;
    model.graph->SetOutputs({Builder(*model.graph).Constant(tensor)}, {"y"});
    CHECK(RunOnce(ValueOf(Import(Export(model)))) == tensor);
    CHECK(RunOnce(ValueOf(ModelFromText(ValueOf(ModelToText(model))))) == tensor);
  }
}

TEST_CASE("a sparse initializer runs, and stays sparse", "[onnx]") {
  onnx::ModelProto proto = Proto("g () => (float[4] y) <float[2] w = {5, 7}, int64[2] at = {1, 3}> { y = Abs(w) }");
  onnx::GraphProto& graph = *proto.mutable_graph();
  onnx::SparseTensorProto& sparse = *graph.add_sparse_initializer();
  *sparse.mutable_values() = graph.initializer(0);
  *sparse.mutable_indices() = graph.initializer(1);
  sparse.add_dims(4);
  graph.clear_initializer();
  const onnx::ModelProto exported = Export(ValueOf(Import(proto)));
  CHECK(exported.graph().node(0).attribute(0).has_sparse_tensor());
  CHECK(RunOnce(ValueOf(Import(exported))) == Floats({0, 5, 0, 7}));

  onnx::ModelProto old = proto;
  old.mutable_opset_import(0)->set_version(10);
  CHECK(Export(ValueOf(Import(old))).graph().sparse_initializer(0).SerializeAsString() == sparse.SerializeAsString());
  CHECK(RunOnce(ValueOf(Import(old))) == Floats({0, 5, 0, 7}));
  CheckFails(ModelToText(ValueOf(Import(old))).status(), "a sparse tensor");

  onnx::ModelProto with_input = proto;
  *with_input.mutable_graph()->add_input() = graph.output(0);
  with_input.mutable_graph()->mutable_input(0)->set_name("w");
  Model model = ValueOf(Import(with_input));
  CHECK(model.defaults.at("w") == Floats({0, 5, 0, 7}));
  CHECK(Export(model).graph().sparse_initializer_size() == 1);
  model.defaults["w"] = Floats({1, 2, 3, 4});
  CHECK(ValueOf(Import(Export(model))).defaults.at("w") == Floats({1, 2, 3, 4}));

  sparse.set_dims(0, 3);
  CheckFails(Import(proto).status(), "its index 3 is out of range");
  sparse.mutable_values()->add_float_data(9);
  CheckFails(Import(proto).status(), "it has 12 bytes of data");
}

TEST_CASE("an op is written as its opset spells it, or refused", "[onnx]") {
  Model model = Parse("g (float[1,2] x) => (float[2] y) <int64[1] axes = {0}> { y = Squeeze(x, axes) }");
  model.opset = 11;
  const onnx::GraphProto graph = Export(model).graph();
  CHECK(graph.node(0).attribute(0).name() == "axes");
  CHECK(graph.initializer().empty());

  Model dynamic = Parse("g (float[1,2] x, int64[1] axes) => (float[2] y) { y = Squeeze(x, axes) }");
  dynamic.opset = 11;
  CheckFails(ModelToBytes(dynamic).status(), "must be a constant before opset 13");
}

TEST_CASE("BatchNormalization in training mode is written with three outputs", "[onnx]") {
  Model model = Parse("g (float[2,3] x, float[3] p) => (float[2,3] x) {}");
  Value *x = model.graph->inputs()[0], *p = model.graph->inputs()[1];
  model.graph->SetOutputs(Builder(*model.graph).AddNode({ops::TrainingBatchNormalization{}, {x, p, p, p, p}, 2}),
                          {"y", "mean"});
  CHECK(Export(model).graph().node(0).output_size() == 3);
  RequireOk(ModelFromBytes(ValueOf(ModelToBytes(model))).status());
}

}  // namespace
}  // namespace graphopt::testing
