// What is read in place by the panel kernel and by attention, against the interpreter.
#include "absl/strings/substitute.h"
#include "tests/backends/harness.h"

namespace graphopt::testing {
namespace {

TEST_CASE("convolutions on gathered windows", "[products]") {
  const auto conv = [](const std::string& image, const std::string& weights, const std::string& attributes,
                       const std::string& tail = "y = Relu(c)") {
    return absl::Substitute("g (float[$0] x, float[$1] const_w) => (float[] y) { c = Conv <$2> (x, const_w) $3 }",
                            image, weights, attributes, tail);
  };
  const KernelCheck check{.implementation = "[patches]", .tolerance = 3e-3};
  // From the second on, windows are cut into slabs within a run.
  for (const std::string& graph : {
           conv("3,19,9,11", "131,19,1,1", "strides = [2,3]"),
           conv("1,3,30,47", "140,3,15,15", "strides = [15,15], pads = [0,0,0,14]"),
           conv("2,131,5,4", "131,131,2,3", "strides = [2,3], dilations = [2,3], pads = [5,7,2,3]"),
           conv("2,131,1,1", "131,131,2,2", "strides = [2,2], pads = [1,0,0,1]", "t = Tanh(x) y = Add(c, t)"),
       }) {
    CheckOnEachTarget(graph, check);
  }
  CheckOnednn(conv("1,331,3,2", "129,331,5,5", "pads = [2,2,2,2]"), check);
  CheckOnednn(conv("1,31,3,2", "129,31,5,5", "pads = [2,2,2,2]"), {.implementation = "onednn:", .tolerance = 3e-3});
  const std::string joined = conv("2,5,6,7", "129,5,2,2", "strides = [2,2]",
                                  "d = Conv <strides = [2,2]> (x, const_w) y = Concat <axis = 1> (c, d)");
  CheckOnednn(joined, {.implementation = "onednn:", .skip = {"patch-conv"}});
  CheckOnednn(joined, {.implementation = "[in place]", .skip = {"cse"}});
}

TEST_CASE("attention reads the parts of a Split in place", "[products]") {
  const auto splits = [](const std::string& graph, const KernelCheck& check) {
    return std::ranges::count(CheckOnednn(graph, check).steps, "Split", &StepInfo::op);
  };
  for (const char* graph : {
           "g (float[2,37,130] x, float[37,37] m) => (float[] y) <int64[4] s = {4,76,38,12}> { u, q, k, v = Split "
           "<axis = "
           "2> (x, s) y = Attention <q_num_heads = 4, kv_num_heads = 2> (q, k, v, m) }",
           "g (float[2,5,21] q, float[2,42,70] x) => (float[] y) { t = Transpose <perm = [0,2,1]> (x) v, k = Split "
           "<axis = "
           "2, num_outputs = 2> (t) y = Attention <q_num_heads = 3, kv_num_heads = 3> (q, k, v) }",
       }) {
    CheckOnEachTarget(graph, {"SlicedAttention"});
    CHECK(splits(graph, {}) == 0);
    CHECK(splits(graph, {.skip = {"attend-in-place"}}) == 1);
  }
  CHECK(splits("g (float[2,15,8] x) => (float[] y) { q, k, v = Split <axis = 1, num_outputs = 3> (x) y = Attention "
               "<q_num_heads = 2, kv_num_heads = 2> (q, k, v) }",
               {"[attention]"}) == 1);
}

TEST_CASE("a widening product has its left factor reordered rather than its result", "[products]") {
  const PlanSummary plan =
      CheckOnednn(R"(g (float[3,5,7] x, float[7,22] const_w) => (float[] y) <int64[3] s = {15,2,11}> {
    t = Transpose <perm = [1,0,2]> (x) m = MatMul(t, const_w) r = Reshape(m, s) y = Softmax(r) })");
  CHECK(plan.steps.front().op == "Reorder");
  CHECK(std::ranges::count(plan.steps, "Reorder", &StepInfo::op) == 1);
}

}  // namespace
}  // namespace graphopt::testing
