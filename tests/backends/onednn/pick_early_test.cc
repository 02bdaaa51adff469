// Which work is left for the tokens that a Gather does not pick.
#include "absl/strings/substitute.h"
#include "tests/backends/harness.h"

namespace graphopt::testing {
namespace {

double MultiplyAddsOf(const std::string& body, const KernelCheck& check = {}) {
  const std::string graph = absl::Substitute(
      R"(g (float[2,7,8] x, float[1,8] shared, float[7,1] each, float[8,16] const_a, float[16,8] const_b,
            float[8] const_s, float[7,8] const_t) => (float[] y) <int64 first = {0}, int64 last = {-1}> { $0 })",
      body);
  double sum = 0;
  for (const StepInfo& step : CheckOnednn(graph, check).steps) sum += step.multiply_adds;
  return sum;
}

// Of both products, for one token of each of the batch.
constexpr double kOneToken = 2 * 2 * 8 * 16;

TEST_CASE("the last layer runs for the token that is picked", "[pick-early]") {
  for (const std::string norm : {"LayerNormalization", "RMSNormalization"}) {
    const std::string layer = absl::Substitute(R"(
        r = Add(x, shared)  n = $0(r, const_s)  h = MatMul(n, const_a)  s = Sigmoid(h)  g = Mul(h, s)
        p = MatMul(g, const_b)  w = Mul(p, each)  a = Add(w, r)  o = $0(a, const_t)  y = Gather <axis = 1> (o, last))",
                                               norm);
    CHECK(MultiplyAddsOf(layer, {.allow_fallback = true}) == kOneToken);
    CHECK(MultiplyAddsOf(layer, {.allow_fallback = true, .skip = {"pick-early"}}) == 7 * kOneToken);
  }
}

TEST_CASE("what mixes tokens, or has another reader, runs for all", "[pick-early]") {
  const std::string start = "h = MatMul(x, const_a)  g = Tanh(h) ";
  const std::string end = " p = MatMul(m, const_b)  y = Gather <axis = 1> (p, first)";
  CHECK(MultiplyAddsOf(start + "m = Softmax <axis = 1> (g)" + end) == 4 * kOneToken);
  CHECK(MultiplyAddsOf(start + "t = ReduceMax(g)  m = Sub(g, t)" + end) == 4 * kOneToken);
  const std::string both = start + "p = MatMul(g, const_b) ";
  CHECK(MultiplyAddsOf(both + "n = LayerNormalization <axis = 1> (p, const_t)  y = Gather <axis = 1> (n, first)") ==
        7 * kOneToken);
  CHECK(MultiplyAddsOf(both + "y = Gather <axis = 2> (p, first)") == 7 * kOneToken);
}

}  // namespace
}  // namespace graphopt::testing
