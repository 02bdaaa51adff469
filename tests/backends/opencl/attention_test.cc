// Attention against the interpreter, which runs its decomposition.
#include "tests/backends/attention_cases.h"
#include "tests/backends/opencl/harness.h"

namespace graphopt::testing {
namespace {

void CheckAttention(const std::string& text) {
  CheckOpenCl(text, {"attention_lanes"}, {Shaped::kLikeCpu});
  CheckOpenCl(text, {"attention_tiles"}, {Shaped::kLikeGpu, Shaped::kLikeSmallGpu});
}

TEST_CASE("attention over several blocks of queries, keys and elements", "[opencl][attention]") {
  CheckAttention(R"(g (float[1,1,35,19] q, float[1,1,69,19] k, float[1,1,69,67] v, float[35,69] m) => (float[] y) {
    y = Attention(q, k, v, m) })");
}

TEST_CASE("causal attention with heads that share keys", "[opencl][attention]") {
  CheckAttention(R"(g (float[1,37,12] q, float[1,37,6] k, float[1,37,10] v) => (float[] y) {
    y = Attention <q_num_heads = 4, kv_num_heads = 2, is_causal = 1, scale = 0.3> (q, k, v) })");
  CheckAttention(R"(g (float[2,1,7,3] q, float[2,1,4,3] k, float[2,1,4,2] v, float[2,1,1,4] m) => (float[] y) {
    y = Attention <is_causal = 1> (q, k, v, m) })");
}

TEST_CASE("attention reads transposed heads and masks", "[opencl][attention]") {
  CheckAttention(R"(g (float[2,3,2,5] a, float[2,2,5,9] b, float[2,9,2,4] c, float[2,9,3] n) => (float[] y) {
    q = Transpose <perm = [0,2,1,3]> (a) k = Transpose <perm = [0,1,3,2]> (b) v = Transpose <perm = [0,2,1,3]> (c)
    m = Transpose <perm = [0,2,1]> (n) y = Attention(q, k, v, m) })");
}

// The first query sees no key, the second none in the first block, and the third one alone.
TEST_CASE("attention with queries that see few keys or none", "[opencl][attention]") {
  const auto graph = [](const std::string& type, const std::string& hidden, const std::string& seen) {
    std::string mask;
    for (int i = 0; i < 3 * 67; ++i) mask += (i == 0 ? "" : ",") + (i >= 67 + 65 && i <= 2 * 67 ? seen : hidden);
    return "g (float[1,1,3,2] q, float[1,1,67,2] k, float[1,1,67,3] v) => (float[] y) <" + type + "[3,67] m = {" +
           mask + "}> { y = Attention(q, k, v, m) }";
  };
  CheckAttention(graph("bool", "0", "1"));
  CheckAttention(graph("float", "-inf", "0"));
  CheckAttention(graph("float", "-3.4e38", "0"));
}

TEST_CASE("attention keeps the meaning of each kind of mask on a device", "[opencl][attention][large]") {
  for (const std::string& graph : MaskedAttentions()) {
    INFO(graph);
    CheckAttention(graph);
  }
}

TEST_CASE("attention that replaces scores and weights", "[opencl][attention]") {
  CheckAttention(AttentionWithGarbage(
      "a = Where(seen, s, none) m = Add(a, bias) w = Softmax(m) n = IsNaN(w) z = Where(n, zero, w) y = MatMul(z, v)",
      'k', "nan"));
}

TEST_CASE("attention with a cache or a cap becomes products", "[opencl][attention]") {
  CheckOpenCl(R"(g (float[1,2,3,4] q, float[1,1,3,4] k, float[1,1,3,4] v, float[1,1,2,4] pk, float[1,1,2,4] pv)
    => (float[] y, float[] ks, float[] vs) { y, ks, vs = Attention <softcap = 2.0> (q, k, v, "", pk, pv) })",
              {"product_tiles"});
}

}  // namespace
}  // namespace graphopt::testing
