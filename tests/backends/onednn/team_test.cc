// oneDNN's primitives where OpenMP would give them fewer threads than they ask for. CMakeLists.txt also runs these
// under the limits that only the environment can set.
#include <omp.h>

#include "graphopt/backends/onednn.h"
#include "graphopt/ir/interpreter.h"
#include "passes/checking/compare.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/backends/harness.h"
#include "tests/testing/seeded_constants.h"

namespace graphopt::testing {
namespace {

constexpr const char* kGraphs[] = {
    "g (uint8[128,256] x, int8[256,128] w) => (int32[] y) { y = MatMulInteger(x, w) }",
    "g (float[2,16,24,24] x, float[32,16,5,5] const_w) => (float[] y) { y = Conv <strides = [2,2]> (x, const_w) }",
    R"(<ir_version: 10, opset_import: ["": 21, "graphopt": 1]> g (float[8,16,12,12] x, float[8,16,5,5] d) => (float[] y) {
      y = graphopt.ConvWeightGrad <kernel_shape = [3,3], strides = [2,2]> (x, d) })",
};

TEST_CASE("primitives get the threads that they were made for", "[team]") {
  for (const char* graph : kGraphs) CheckOnednn(graph, {.tolerance = 1e-3});
}

TEST_CASE("a model runs within the caller's own team", "[team]") {
  for (const char* graph : kGraphs) {
    INFO(graph);
    const Model model = ParseWithConstants(graph, kLatestOpset);
    const std::vector<Datum> inputs = ValueOf(SampleInputs(model, {1, 2, 7}));
    const Datum expected = ValueOf(Interpret(*model.graph, inputs))[0];
    const Executable outside = ValueOf(Executable::Compile(model, OnednnBackend({3})));
    absl::StatusOr<std::vector<Datum>> results[2];
#pragma omp parallel for num_threads(2)
    for (int i = 0; i < 2; ++i) {
      if (i == 0) {
        results[i] = outside.Run(inputs);
      } else if (const absl::StatusOr<Executable> inside = Executable::Compile(model, OnednnBackend({3}));
                 inside.ok()) {
        results[i] = inside->Run(inputs);
      }
    }
    for (const auto& result : results) CHECK(Compare(ValueOf(result)[0], expected, {1e-3, 1e-3}).mismatch.empty());
  }
}

}  // namespace
}  // namespace graphopt::testing
