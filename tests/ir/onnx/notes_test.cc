// What a file says beyond what it computes, and the bodies of unknown ops, come back where they were.
#include "graphopt/ir/ops/core.h"
#include "tests/ir/onnx/models.h"

namespace graphopt::testing {
namespace {

template <typename Message>
void Note(Message& message, const std::string& text) {
  message.set_doc_string(text);
  onnx::StringStringEntryProto& entry = *message.add_metadata_props();
  entry.set_key("key");
  entry.set_value(text);
}

void NoteValue(onnx::ValueInfoProto& info, const std::string& text) {
  Note(info, text);
  info.mutable_type()->set_denotation(text);
  info.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(0)->set_denotation(text);
}

template <typename Message>
void CheckNote(const Message& message, const std::string& text) {
  CHECK(message.doc_string() == text);
  REQUIRE(message.metadata_props_size() == 1);
  CHECK(message.metadata_props(0).value() == text);
}

void CheckValueNote(const onnx::ValueInfoProto& info, const std::string& text) {
  CheckNote(info, text);
  CHECK(info.type().denotation() == text);
  CHECK(info.type().tensor_type().shape().dim(0).denotation() == text);
}

template <typename Messages>
const auto& Named(const Messages& messages, std::string_view name) {
  const auto found = std::ranges::find_if(messages, [&](const auto& one) { return one.name() == name; });
  REQUIRE(found != messages.end());
  return *found;
}

void Annotate(onnx::GraphProto& graph, const std::string& tensor, const std::string& scale) {
  onnx::TensorAnnotation& annotation = *graph.add_quantization_annotation();
  annotation.set_tensor_name(tensor);
  onnx::StringStringEntryProto& entry = *annotation.add_quant_parameter_tensor_names();
  entry.set_key("SCALE_TENSOR");
  entry.set_value(scale);
}

TEST_CASE("initializers and values keep their notes, also under new types", "[onnx][notes]") {
  onnx::ModelProto proto =
      Proto(R"(g (float[n] x) => (float[n] y) <float[1] small = {2}, float[300] large = {0}, float[n] t> {
    k = Constant<value = float[1] {3}>()
    most = ReduceMax(large)
    t = Sum(x, small, most, k)
    y = Neg(t)
  })");
  onnx::GraphProto& graph = *proto.mutable_graph();
  graph.mutable_initializer(1)->set_raw_data(Ramp(300).bytes());
  for (onnx::TensorProto& initializer : *graph.mutable_initializer()) Note(initializer, initializer.name());
  Note(*graph.mutable_node(0), "k");
  for (auto* info : {graph.mutable_input(0), graph.mutable_output(0), graph.mutable_value_info(0)})
    NoteValue(*info, info->name());

  const Model model = ValueOf(Import(proto));
  model.graph->SetInputType(0, {DType::kFloat32, Dims{Dim(4)}});
  RequireOk(model.graph->ReinferAll().status());
  const onnx::GraphProto result = Export(model).graph();
  for (const char* name : {"small", "large", "k"}) CheckNote(Named(result.initializer(), name), name);
  CheckValueNote(result.input(0), "x");
  CheckValueNote(result.output(0), "y");
  CheckValueNote(Named(result.value_info(), "t"), "t");
  CHECK(result.output(0).type().tensor_type().shape().dim(0).dim_value() == 4);

  model.graph->SetOutputs({model.graph->last()->operand(0)}, {"t"});
  CheckValueNote(Export(model).graph().output(0), "t");
}

TEST_CASE("bodies keep their notes, and a value its own, in or out of its body", "[onnx][notes]") {
  onnx::ModelProto proto = Proto(R"(g (bool c, float[2] x) => (float[2] y) {
    y = If(c) <then_branch = yes () => (float[2] p) <float[2] t, float[2] only> { t = Abs(x)  only = Exp(t)  p = Neg(only) },
               else_branch = no () => (float[2] q) <float[2] t> { t = Sin(x)  q = Neg(t) }>
  })");
  for (onnx::AttributeProto& attribute : *proto.mutable_graph()->mutable_node(0)->mutable_attribute()) {
    onnx::GraphProto& body = *attribute.mutable_g();
    attribute.set_doc_string(body.name());
    Note(body, body.name());
    NoteValue(*body.mutable_output(0), body.name());
    for (onnx::ValueInfoProto& info : *body.mutable_value_info()) NoteValue(info, body.name() + info.name());
  }
  const Model model = ValueOf(Import(proto));
  const onnx::NodeProto node = Export(model).graph().node(0);
  for (const auto& [index, name] : {std::pair<int, std::string>{0, "yes"}, {1, "no"}}) {
    const onnx::GraphProto& body = node.attribute(index).g();
    CHECK(body.name() == name);
    CHECK(node.attribute(index).doc_string() == name);
    CheckNote(body, name);
    CheckValueNote(body.output(0), name);
    CheckValueNote(Named(body.value_info(), body.node(0).output(0)), name + "t");
  }

  Node& branch = *model.graph->first();
  model.graph->SetOutputs(Builder(*model.graph).Inline(branch.body(0), branch.captures()), {"y"});
  model.graph->Erase(branch);
  const onnx::GraphProto inlined = Export(model).graph();
  CheckValueNote(Named(inlined.value_info(), "only"), "yesonly");
  // Each branch had a "t".
  CHECK_FALSE(Named(inlined.value_info(), "t").doc_string().starts_with("no"));
}

TEST_CASE("the notes of an inlined function go to the graph, and those of a call to its node", "[onnx][notes]") {
  onnx::ModelProto proto = Proto(R"(g (float[1] x) => (float[1] y) { y = test.F(x) }
    <domain: "test", opset_import: ["": 21]> F (a) => (b) { c = Abs(a)  b = Neg(c) })");
  Note(*proto.mutable_functions(0), "function");
  Note(*proto.mutable_functions(0)->mutable_node(0), "inner");
  Note(*proto.mutable_graph()->mutable_node(0), "call");
  const onnx::GraphProto graph = Export(ValueOf(Import(proto))).graph();
  CheckNote(graph.node(0), "inner");
  CheckNote(graph.node(1), "call");
  REQUIRE(graph.metadata_props_size() == 2);
  CHECK(graph.metadata_props(0).key() == "test.F/doc_string");
  CHECK(graph.metadata_props(1).key() == "test.F/key");
  CHECK(graph.metadata_props(1).value() == "function");
}

TEST_CASE("an annotation of quantization keeps its scale, and goes with its tensor", "[onnx][notes]") {
  onnx::ModelProto proto =
      Proto(R"(g (float[2] x) => (float[2] y) <float unread = {0.5}, float read = {2}, float other = {3}> {
    dead = Abs(x)
    t = Mul(x, read)
    y = Neg(t)
  })");
  Annotate(*proto.mutable_graph(), "t", "unread");
  Annotate(*proto.mutable_graph(), "x", "read");
  Annotate(*proto.mutable_graph(), "dead", "other");
  const Model model = ValueOf(Import(proto));
  model.graph->Erase(*model.graph->first());
  const onnx::GraphProto graph = Export(model).graph();
  REQUIRE(graph.quantization_annotation_size() == 2);
  for (const int i : {0, 1}) {
    CHECK(graph.quantization_annotation(i).SerializeAsString() ==
          proto.graph().quantization_annotation(i).SerializeAsString());
  }
  CHECK(graph.initializer_size() == 2);
  CHECK(Named(graph.initializer(), "unread").raw_data() == Floats({0.5}).bytes());
}

TEST_CASE("the body of an unknown op comes back as it was", "[onnx][notes]") {
  onnx::ModelProto proto =
      Proto(R"(g (int32[b,s] ids, float[2] gain) => (int32[b,l] y) <seq(map(int64, float[1])) scores> {
    same = Identity(ids)
    y, scores, "" = test.Search<decoder = inner (int32[b,s] ids, float[-1,7] past) => (float[b,s] logits, float[-1,7] past)
        <float[300] table = {0}, float[1] unused = {0}, float[b,s] picked> {
      k = Constant<value = float[1] {0}>()
      dead = Add(ids, same)
      picked = Gather(table, ids)
      logits = Sum(picked, k, gain)
    }, beams = 2>(ids, "")
  })");
  onnx::GraphProto& body = *proto.mutable_graph()->mutable_node(1)->mutable_attribute(0)->mutable_g();
  // The parser has other ways to say the same.
  for (onnx::NodeProto& node : *body.mutable_node()) node.clear_domain();
  body.mutable_initializer()->SwapElements(0, 1);
  for (auto* tensor : {body.mutable_initializer(0), body.mutable_initializer(1),
                       body.mutable_node(0)->mutable_attribute(0)->mutable_t()}) {
    tensor->clear_float_data();
    tensor->set_raw_data(Ramp(static_cast<int>(tensor->dims(0))).bytes());
  }
  const Model model = ValueOf(Import(proto));
  onnx::ModelProto result;
  REQUIRE(result.ParseFromString(ValueOf(ModelToBytes(model))));
  CHECK(result.graph().node(1).DebugString() == proto.graph().node(1).DebugString());
  CHECK(Named(result.graph().value_info(), "scores").DebugString() == proto.graph().value_info(0).DebugString());

  // The outer "ids" must not be taken for the body's own.
  Node& identity = *model.graph->first();
  model.graph->ReplaceAllUses(identity.result(), identity.operand(0));
  model.graph->Erase(identity);
  REQUIRE(result.ParseFromString(ValueOf(ModelToBytes(model))));
  CHECK(result.graph().node(1).DebugString() == proto.graph().node(1).DebugString());

  const TemporaryFolder folder;
  RequireOk(SaveModel(model, folder / "m.onnx", {true}));
  REQUIRE(result.ParseFromString(ValueOf(ModelToBytes(ValueOf(LoadModel(folder / "m.onnx"))))));
  CHECK(result.graph().node(1).DebugString() == proto.graph().node(1).DebugString());
}

}  // namespace
}  // namespace graphopt::testing
