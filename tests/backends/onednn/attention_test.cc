#include "tests/backends/attention_cases.h"
#include "tests/backends/harness.h"

namespace graphopt::testing {
namespace {

TEST_CASE("attention keeps the meaning of each kind of mask", "[kernels][attention]") {
  for (const std::string& graph : MaskedAttentions()) {
    INFO(graph);
    CheckOnednn(graph, {.implementation = "[attention]", .skip = {"few-queries"}});
    CheckOnednn(graph, {.implementation = "[attention of few queries]"});
  }
}

TEST_CASE("a row of the lowest float16 still hides its keys in float32", "[kernels][attention]") {
  // -65504 and 0.
  CheckOnednn(
      "g (float16[1,1,2,4] q) => (float16[] y) <float16[2,2] m = {64511, 64511, 0, 64511}> { y = Attention(q, q, q, m) "
      "}",
      {.implementation = "[attention]", .tolerance = 1e-2});
}

}  // namespace
}  // namespace graphopt::testing
