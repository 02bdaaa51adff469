// The OpenCL backend on NaN, infinities and the edges of the ops.
#include "tests/backends/edge_cases.h"

#include "tests/backends/opencl/harness.h"

namespace graphopt::testing {
namespace {

TEST_CASE("a convolution multiplies its padding, and its transpose has none", "[edges]") {
  for (const std::string& graph : NonFiniteConvolutions()) CheckOpenCl(graph, {.allow_fallback = true}, kGpuAndCpu);
}

TEST_CASE("the edges of the ops", "[edges]") {
  for (const char* graph : kEdgesOfOps) CheckOpenCl(graph, {.allow_fallback = true});
}

}  // namespace
}  // namespace graphopt::testing
