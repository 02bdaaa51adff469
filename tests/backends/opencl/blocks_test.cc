#include <catch2/generators/catch_generators.hpp>

#include "tests/backends/block_cases.h"
#include "tests/backends/opencl/harness.h"

namespace graphopt::testing {
namespace {

TEST_CASE("Blocks of codes stay packed on the device") {
  using Zeros = BlockCase::Zeros;
  const BlockCase given =
      GENERATE(BlockCase{1, {96, 4, 32}}, BlockCase{1, {100, 4, 16}, Zeros::kPacked, 4},
               BlockCase{11, {130, 8, 64}, Zeros::kFloats}, BlockCase{3, {70, 2, 32}, Zeros::kPacked});
  CheckOpenCl(given.Text(), {.implementation = "-bit blocks"}, kGpuAndCpu);
}

TEST_CASE("Rows of a quantized table are dequantized on the device") {
  CheckOpenCl(R"(g (int64[2, 3] ids, float[128, 160] const_w, float[128, 5] positive_s) => (float[2, 3, 160] y)
      <float step = {0.125}> { q = QuantizeLinear <output_dtype = 22> (const_w, step)
      z = QuantizeLinear <output_dtype = 22> (positive_s, step)
      w = DequantizeLinear <axis = 1, block_size = 32> (q, positive_s, z)  y = Gather(w, ids) })",
              {.implementation = "unpack_blocks"});
}

}  // namespace
}  // namespace graphopt::testing
