// The oneDNN backend on NaN, infinities and the edges of the ops.
#include "tests/backends/edge_cases.h"

#include "tests/backends/harness.h"

namespace graphopt::testing {
namespace {

TEST_CASE("Winograd keeps NaN and infinities within the windows that hold them", "[edges]") {
  const std::string_view cases[][4] = {
      {"Conv <pads = [1,1,1,1]>", "2,19,30,23", "70,19,3,3", "winograd 4x4"},
      {"ConvTranspose <pads = [0,2,1,0]>", "2,33,13,17", "33,70,3,3", "winograd 4x4"},
      {"ConvTranspose <pads = [1,1,1,1]>", "25,45,2,2", "45,67,3,3", "winograd 2x2"},
      {"graphopt.ConvWeightGrad <kernel_shape = [3,3], pads = [1,1,1,1]>", "2,67,12,15", "2,70,12,15", "winograd 4x4"},
  };
  for (const auto& [op, image, weights, kernel] : cases) {
    for (const std::string& graph : WithEachOperandSpoiled(op, image, weights)) {
      CheckOnednn(graph, {.implementation = std::string(kernel), .allow_fallback = true, .tolerance = 2e-3});
    }
  }
  // The residual is overwritten in place, and the activation would hide an infinity.
  CheckOnEachTarget(
      absl::StrCat("g (float[2,32,16,15] x, float[32,32,3,3] const_w, float[32] const_b) => (float[] y) {",
                   Spoiled("s", "x"),
                   "t = Tanh(x) c = Conv <pads = [1,1,1,1]> (s, const_w, const_b) a = Add(c, t) y = Relu(a) }"),
      {.implementation = "winograd", .allow_fallback = true, .tolerance = 2e-3});
}

TEST_CASE("a convolution multiplies its padding, and its transpose has none", "[edges]") {
  for (const std::string& graph : NonFiniteConvolutions()) CheckOnednn(graph, {.allow_fallback = true});
}

TEST_CASE("the edges of the ops", "[edges]") {
  for (const char* graph : kEdgesOfOps) CheckOnednn(graph, {.allow_fallback = true});
}

TEST_CASE("a loop without trips has the interpreter's shapes", "[edges]") {
  CheckOnednn(R"(g (float[n,3] x) => (float[] z, float[] y) <int64 none = {0}> {
    z, y = Loop(none, "", x) <body = b (int64 i, bool c, float[?,3] v) => (bool d, w, e) {
      d = Identity(c) w = Concat <axis = 0> (v, x) e = Relu(v) }> })",
              {.allow_fallback = true});
}

}  // namespace
}  // namespace graphopt::testing
