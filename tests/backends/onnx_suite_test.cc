#include "tests/testing/onnx_suite.h"

#include "graphopt/backends/onednn.h"
#include "graphopt/backends/reference.h"
#include "graphopt/lowering/executable.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

void CheckBackend(const std::shared_ptr<const Backend>& backend) {
  CheckOnnxSuite([&](const Model& model, const std::vector<Datum>& inputs) -> absl::StatusOr<std::vector<Datum>> {
    ABSL_ASSIGN_OR_RETURN(const Executable executable, Executable::Compile(model, backend));
    return executable.Run(inputs);
  });
}

TEST_CASE("the reference backend passes ONNX's backend tests", "[reference-suite]") {
  CheckBackend(ReferenceBackend());
}
TEST_CASE("the oneDNN backend passes ONNX's backend tests", "[suite]") { CheckBackend(OnednnBackend()); }

}  // namespace
}  // namespace graphopt::testing
