// The expected values are ONNX Runtime's, and the spec's for what that refuses.
#include <cmath>

#include "graphopt/ir/interpreter.h"
#include "passes/checking/compare.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

void CheckResult(const std::string& constants, const std::string& nodes, const Tensor& expected,
                 int opset = kLatestOpset) {
  INFO(constants << " " << nodes);
  const Model model = Parse(absl::StrCat("g () => (y) <", constants, "> { ", nodes, " }"), opset);
  const std::string mismatch = Compare(ValueOf(Interpret(*model.graph, {}))[0], expected, {1e-3, 1e-6}).mismatch;
  INFO(mismatch);
  CHECK(mismatch.empty());
}

void CheckAttention(const std::string& more, const std::string& node, const std::vector<float>& expected,
                    int opset = kLatestOpset) {
  CheckResult(
      "float[1,1,3,1] q = {1, 2, 3}, float[1,1,3,1] k = {0.3, 0.6, 0.9}, float[1,1,3,1] v = {1, 10, 100}" + more,
      "y = " + node, Tensor::Of({1, 1, 3, 1}, expected), opset);
}

TEST_CASE("a query whose mask hides every key gives zeros", "[attention]") {
  const std::string lowest = "-3.4028235e38,", next = "-3.4028233e38,";
  CheckAttention(absl::StrCat(", float[3,3] m = {", lowest, lowest, lowest, next, next, next, "-inf, -inf, -inf}"),
                 "Attention(q, k, v, m)", {0, 37, 0});
  CheckAttention(absl::StrCat(", float[3,3] m = {", lowest, "0, 0,", next, next, "0, -inf, -inf, -inf}"),
                 "Attention <is_causal = 1> (q, k, v, m)", {0, 5.5, 0});
}

TEST_CASE("a hidden key is added to, not left out", "[attention]") {
  const std::string more = ", float[1,1,3,1] n = {0.3, 0.6, nan}, bool[3,3] m = {1, 1, 0, 0, 0, 0, 1, 1, 1}";
  CheckAttention(more, "Attention(q, n, v, m)", {NAN, 0, NAN});
  CheckAttention(more, "Attention(q, k, n, m)", {NAN, NAN, NAN});
  CheckAttention(more, "Attention <is_causal = 1> (q, n, v)", {NAN, NAN, NAN});
}

TEST_CASE("attention takes a negative scale and no heads", "[attention]") {
  CheckAttention(", float[1,1,3,1] n = {-1, -2, -3}", "Attention <scale = -1.0> (n, k, v)", {47.15, 57.183, 66.31});
  CheckResult("float[1,0,3,2] x = {}", "y = Attention(x, x, x)", Tensor(DType::kFloat32, {1, 0, 3, 2}));
}

TEST_CASE("a short mask is broadcast in opset 23, and hides the last keys since", "[attention]") {
  CheckAttention(", float[3,1] m = {0, 0, 0}", "Attention(q, k, v, m)", {47.15, 57.183, 66.31}, 23);
  CheckAttention(", float[3,1] m = {0, 0, 0}", "Attention(q, k, v, m)", {1, 1, 1}, 24);
}

TEST_CASE("attention refuses what does not fit", "[attention]") {
  const auto parse = [](const std::string& node) {
    return TryParse("g (float[1,1,3,2] x, float[3,4] m) => (y) { y = " + node + " }").status();
  };
  CheckFails(parse("Attention(x, x, x, m)"), "longer than the 3 keys");
  CheckFails(parse("Attention <left_window_size = -2> (x, x, x)"), "must be -1 or more");
}

}  // namespace
}  // namespace graphopt::testing
