#include "tests/testing/onnx_suite.h"

#include "graphopt/ir/interpreter.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/ir/verifier.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

// Also holds the inferred types against what the run gives.
absl::StatusOr<std::vector<Datum>> RunAndCheckTypes(const Model& model, const std::vector<Datum>& inputs) {
  ABSL_RETURN_IF_ERROR(Verify(*model.graph));
  ABSL_ASSIGN_OR_RETURN(std::vector<Datum> outputs, Interpret(*model.graph, inputs));
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Type& inferred = model.graph->outputs()[i]->type();
    if (inferred.is_tensor() && Contradict(inferred, TypeOf(outputs[i]))) {
      return Invalid("output ", i, " was inferred as ", inferred.ToString(), ", but is ",
                     TypeOf(outputs[i]).ToString());
    }
  }
  return outputs;
}

TEST_CASE("the interpreter passes ONNX's backend tests", "[suite]") {
  CheckOnnxSuite(RunAndCheckTypes, /*compiles=*/false);
}

TEST_CASE("ONNX's backend tests survive export as bytes and as text", "[round-trip]") {
  CheckOnnxSuite(
      [](const Model& model, const std::vector<Datum>& inputs) -> absl::StatusOr<std::vector<Datum>> {
        ABSL_ASSIGN_OR_RETURN(std::string bytes, ModelToBytes(model));
        ABSL_ASSIGN_OR_RETURN(const Model from_bytes, ModelFromBytes(std::move(bytes)));
        ABSL_ASSIGN_OR_RETURN(const std::string text, ModelToText(from_bytes));
        ABSL_ASSIGN_OR_RETURN(const Model from_text, ModelFromText(text));
        return Interpret(*from_text.graph, inputs);
      },
      /*compiles=*/false);
}

}  // namespace
}  // namespace graphopt::testing
