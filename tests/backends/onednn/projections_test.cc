// The fused steps of a transformer's layer, and tables that are both looked up and multiplied by.
#include "absl/strings/substitute.h"
#include "tests/backends/harness.h"

namespace graphopt::testing {
namespace {

TEST_CASE("a normalization, its products and their rotation are one step", "[onednn]") {
  for (const char* rows : {"1", "5", "70"}) {
    for (const char* norm : {"RMSNormalization(x, const_s)", "LayerNormalization(x, const_s, const_t)"}) {
      const PlanSummary plan =
          CheckOnednn(absl::Substitute(R"(g (float[2,$0,200] x, float[2,$0,8] cos, float[2,$0,8] sin,
          float[200] const_s, float[200] const_t, float[200,96] const_q, float[200,32] const_k, float[200,37] const_v,
          float[32] const_b) => (q, k, v) <int64[4] heads = {0,0,6,16}> {
        n = $1 p = MatMul(n, const_q) h = Reshape(p, heads) t = Transpose <perm = [0,2,1,3]> (h)
        q = RotaryEmbedding(t, cos, sin)
        m = MatMul(n, const_k) a = Add(m, const_b) k = RotaryEmbedding <num_heads = 2> (a, cos, sin)
        v = MatMul(n, const_v) })",
                                       rows, norm),
                      {.tolerance = 1e-3});
      CHECK(CountSteps(plan, "Projections") == 1);
      CHECK(std::ssize(plan.steps) - CountSteps(plan, "Reorder") == 1);
    }
  }
}

TEST_CASE("a gated MLP is two steps", "[onednn]") {
  for (const char* rows : {"1", "7", "210"}) {
    const PlanSummary plan =
        CheckOnednn(absl::Substitute(R"(g (float[$0,600] x, float[600] const_s, float[600,173] const_g,
        float[600,173] const_u, float[173,600] const_d) => (y) <float small = {0.05}> {
      scale = Mul(const_s, small)
      n = RMSNormalization(x, scale) g = MatMul(n, const_g) s = Sigmoid(g) a = Mul(g, s) u = MatMul(n, const_u)
      m = Mul(a, u) d = MatMul(m, const_d) y = Add(d, x) })",
                                     rows),
                    {});
    CHECK(plan.steps.size() == 2);
  }
}

TEST_CASE("what others read, or what comes later, stays outside the step", "[onednn]") {
  const PlanSummary plan =
      CheckOnednn(R"(g (float[1,3,24] x, float[24] const_s, float[24,16] const_a, float[24,16] const_b)
      => (n, a, m, r) <int64[1] start = {0}, int64[1] end = {4}, int64[1] last = {2}> {
    n = RMSNormalization(x, const_s) a = MatMul(n, const_a) b = MatMul(n, const_b) m = Neg(a)
    angles = Slice(a, start, end, last) r = RotaryEmbedding <num_heads = 2> (b, angles, angles) })");
  for (const char* op : {"RMSNormalization", "Projections", "RotaryEmbedding"}) CHECK(CountSteps(plan, op) == 1);
}

TEST_CASE("a tied table is looked up where its product has packed it", "[onednn]") {
  CheckOnEachTarget(R"(g (float[1] x, float[4099,70] const_table) => (rows, y) <int64[2,2] ids = {0,4098,-1,17}> {
      zero = Sub(x, x) shift = Cast <to = 7> (zero) i = Add(ids, shift)
      rows = Gather(const_table, i) t = Transpose(const_table) y = MatMul(rows, t) })",
                    {.implementation = "gather from panels", .tolerance = 1e-3});
}

}  // namespace
}  // namespace graphopt::testing
