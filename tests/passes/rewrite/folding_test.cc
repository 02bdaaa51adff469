#include "graphopt/passes/pipelines.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

// For 3^35, which is 50031545098999707, ONNX Runtime gives 50031545098999704.
TEST_CASE("a power of integers that a double would round is left to the runtime", "[folding]") {
  Model model = Parse(R"(g (float[1] x) => (int64[1] y, int64[1] z)
    <int64[1] three = {3}, int64[1] large = {35}, int64[1] small = {33}> { y = Pow(three, large) z = Pow(three, small) })");
  RequireOk(Optimize(model));
  CHECK(model.graph->outputs()[0]->constant() == nullptr);
  CHECK(KnownInts(model.graph->outputs()[1]) == Sizes{5559060566555523});
}

}  // namespace
}  // namespace graphopt::testing
