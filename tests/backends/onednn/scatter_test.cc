#include "tests/backends/harness.h"

namespace graphopt::testing {
namespace {

std::string WithOwnOps(const std::string& graph) {
  return R"(<ir_version: 10, opset_import: ["": 21, "graphopt": 1]> g )" + graph;
}

TEST_CASE("the gradient of a Gather adds up repeated indices", "[scatter]") {
  CheckOnednn(WithOwnOps(R"((float[2,3,8195] dy) => (y) <int64[2,3] k = {1, 1, 4, -1, 0, 1}, int64[2] s = {5, 8195}> {
    y = graphopt.GatherGrad(dy, k, s) })"),
              {"gather-grad"});
  CheckOnednn(WithOwnOps(R"((float[5,3,2051] dy) => (y) <int32[3] k = {3, 0, 3}, int64[3] s = {5, 4, 2051}> {
    y = graphopt.GatherGrad<axis = 1>(dy, k, s) })"),
              {"gather-grad"});
}

TEST_CASE("ScatterElements replaces or adds", "[scatter]") {
  CheckOnednn(R"(g (float[3,4] x, float[2,2] u) => (y, z) <int64[2,2] k = {1, 1, -1, 0}> {
    y = ScatterElements<axis = 1, reduction = "add">(x, k, u)
    z = ScatterElements(x, k, u) })",
              {"scatter"});
}

}  // namespace
}  // namespace graphopt::testing
