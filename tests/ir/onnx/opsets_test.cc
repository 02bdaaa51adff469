// What ONNX's backend tests leave out of the newest opsets, and what happens when the library has a yet newer one.
#include <cmath>

#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/onnx.h"
#include "ir/onnx/encoding/datum_file.h"
#include "ir/onnx/opsets/conformance.h"
#include "onnx/defs/schema.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

TEST_CASE("every version of an op in ONNX's library has been reviewed", "[opsets]") {
  CHECK(onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second == kLatestOpset);
  for (const onnx::OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas_with_history()) {
    if (IsReviewed(schema)) continue;
    FAIL_CHECK(schema.Name() << " has a version " << schema.since_version() << " in domain \"" << schema.domain()
                             << "\"; see docs/adding-an-op.md");
  }
}

// While it lives, the library has a version of the op in the latest opset.
class NewVersion {
 public:
  explicit NewVersion(std::string op) : op_(std::move(op)) {
    onnx::OpSchema schema = *FindSchema("", op_, kLatestOpset);
    onnx::RegisterSchema(schema.SinceVersion(kLatestOpset));
  }
  ~NewVersion() { onnx::OpSchemaRegistry::OpSchemaDeregister(op_, kLatestOpset); }
  NewVersion(const NewVersion&) = delete;
  NewVersion& operator=(const NewVersion&) = delete;

 private:
  std::string op_;
};

const Node& LastNode(const Model& model) { return *model.graph->outputs()[0]->producer(); }

TEST_CASE("a version that is not reviewed is only passed through", "[opsets]") {
  const NewVersion version("Neg");
  constexpr std::string_view kText = "g (float[2] x) => (float[2] y) { y = Neg(x) }";
  const Model newer = Parse(kText);
  REQUIRE(LastNode(newer).Is<ops::Opaque>());
  CHECK(OpNames(*ValueOf(ModelFromBytes(ValueOf(ModelToBytes(newer)))).graph) == "Neg");
  CHECK(!InOpset(*LastNode(newer).As<ops::Opaque>(), 1, 1, kLatestOpset - 1));

  const Model older = Parse(kText, kLatestOpset - 1);
  CHECK(!LastNode(older).Is<ops::Opaque>());
  CheckFails(CheckExportable(LastNode(older), kLatestOpset), "does not know its version");
}

absl::StatusOr<Tensor> Run(std::string_view constants, std::string_view nodes, int opset = kLatestOpset) {
  ABSL_ASSIGN_OR_RETURN(const Model model,
                        TryParse(absl::StrCat("g () => (y) <", constants, "> {", nodes, "}"), opset));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> outputs, Interpret(*model.graph, {}));
  return std::get<Tensor>(outputs[0]);
}

TEST_CASE("the floored remainder of floats has the sign of the divisor", "[opsets]") {
  // In opset 27 it has no defined meaning, but files have it.
  for (const int opset : {27, 28}) {
    CHECK(ValueOf(Run("float[4] a = {4, -4, -1, 1}, float[4] b = {-2, 2, inf, -3}", "y = Mod(a, b)", opset)) ==
          Tensor::Of<float>({4}, {-0.0F, 0, INFINITY, -2}));
  }
}

TEST_CASE("six-bit floats are packed four to three bytes", "[opsets]") {
  const std::string constants = "float6e2m3[5] x = {1, 63, 8, 33, 31}";
  CHECK(ValueOf(Run(constants, "y = Cast<to = 1>(x)")) == Tensor::Of<float>({5}, {0.125, -7.5, 1, -0.125, 7.5}));
  const Model model = Parse(absl::StrCat("g () => (y) <", constants, "> { y = Cast<to = 1>(x) }"));
  CHECK(ValueOf(ModelToText(model)).find("{1, 63, 8, 33, 31}") != std::string::npos);
  CHECK(ValueOf(ModelToBytes(model)).find("\x04\xC1\x8F\x84\x1F") != std::string::npos);
}

TEST_CASE("a function that ONNX builds on demand is not taken for random", "[opsets]") {
  const Model model = Parse("g (float[n,2,3] a, float[3,4] b) => (y) { y = Gemm(a, b) }");
  CHECK(!LastNode(model).op().Has(kNondeterministic));
  CHECK(LastNode(model).result()->type().ToString() == "float[n,2,4]");
}

TEST_CASE("a tensor's file is not taken for an empty optional", "[opsets]") {
  const TemporaryFolder folder;
  const Type optional{DType::kFloat32, std::nullopt, Container::kOptionalTensor};
  const Tensor tensor = Tensor::Of<float>({2}, {1, 2});
  for (const Type& written_as : {tensor.type(), optional}) {
    RequireOk(WriteDatumFile(folder / "x.pb", {"x", tensor}, written_as));
    CHECK(std::get<Tensor>(ValueOf(ReadDatumFile(folder / "x.pb", optional)).datum) == tensor);
  }
}

TEST_CASE("the newest ops refuse bad operands", "[opsets]") {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"y = Pack<bits = 9>(x)", "from 1 to 8"},
      {"y = Pack<bits = 2, radix = 4>(x)", "either bits"},
      {"y = Pack<radix = 256, group_size = 8>(x)", "do not fit int64"},
      {"y = Pack<bits = 2, axis = 1>(x)", "out of range"},
      {"y = Pack<bits = 2, output_type = 7>(x)", "not int64"},
      {"y = Unpack<bits = 3>(x, nine)", "9 codes take 4 words"},
      {"m = Neg(nine) y = Unpack<bits = 3>(x, m)", "cannot be -9"},
      {R"(y = DequantizePacked<format = "q4_0", shape = [32]>(x))", "is no format"},
      {R"(y = DequantizePacked<format = "gguf:q4_0", shape = [2, 16]>(x))", "blocks of 32"},
      {R"(y = DequantizePacked<format = "gguf:q4_0", shape = [32]>(x))", "[18]"},
      {R"(b = Cast<to = 9>(x) y = ScatterElements<reduction = "mean">(b, places, b))", "bool has no mean"},
      {R"(y = ScatterElements<reduction = "median">(x, places, x))", "median"},
  };
  for (const auto& [nodes, message] : cases) {
    INFO(nodes);
    CheckFails(Run("uint8[2] x = {1, 2}, int64 nine = {9}, int64[2] places = {0, 0}", nodes).status(), message);
  }
}

}  // namespace
}  // namespace graphopt::testing
