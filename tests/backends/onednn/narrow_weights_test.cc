// Products whose weights are blocks of codes, or are rounded to bfloat16.
#include <catch2/generators/catch_generators.hpp>

#include "graphopt/backends/onednn.h"
#include "graphopt/ir/interpreter.h"
#include "hwy/targets.h"
#include "passes/checking/compare.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/backends/block_cases.h"
#include "tests/backends/harness.h"
#include "tests/testing/seeded_constants.h"

namespace graphopt::testing {
namespace {

using Zeros = BlockCase::Zeros;

TEST_CASE("Blocks of codes stay packed for one row and for many") {
  const BlockCase given = GENERATE(
      BlockCase{1, {96, 4, 32}}, BlockCase{3, {100, 4, 16}, Zeros::kPacked}, BlockCase{4, {130, 8, 64}, Zeros::kFloats},
      BlockCase{2, {70, 2, 32}, Zeros::kPacked}, BlockCase{29, {1100, 4, 128}, Zeros::kPacked},
      BlockCase{7, {48, 8, 16}}, BlockCase{9, {64, 2, 16}}, BlockCase{1, {96, 4, 32}, Zeros::kUsual, 4},
      BlockCase{7, {100, 4, 16}, Zeros::kPacked, 4}, BlockCase{6, {300, 4, 128}, Zeros::kPacked, 4},
      BlockCase{5, {130, 8, 64}, Zeros::kPacked, 4}, BlockCase{1, {32, 8, 16}, Zeros::kUsual, 4, 3});
  CheckOnEachTarget(given.Text(), {.implementation = "-bit blocks"});
  const PlanSummary plan = CheckOnednn(given.Text());
  REQUIRE(plan.steps.size() == 1);
  CHECK(plan.steps[0].implementation.ends_with("rounded to int8") == (given.accuracy_level == 4));
}

TEST_CASE("The weights that a DequantizeLinear gives a product or a lookup stay packed") {
  const std::string start = R"(g (float[3, 256] x, int64[5] ids, float[256, 128] const_w, float[8, 128] positive_s,
      float[256] positive_r) => (float[?, ?] y) <float step = {0.125}> { )";
  CheckOnednn(start + R"(q = QuantizeLinear <output_dtype = 22> (const_w, step)
      w = DequantizeLinear <axis = 0, block_size = 32> (q, positive_s)  y = MatMul(x, w) })",
              {.implementation = "4-bit blocks"});
  CheckOnednn(start + R"(q = QuantizeLinear <output_dtype = 2> (const_w, step)
      w = DequantizeLinear <axis = 0> (q, positive_r)  rows = Gather(w, ids)  y = Gemm <transB = 1, alpha = 0.5> (rows, w) })",
              {.implementation = "8-bit blocks"});
}

// With factors that bfloat16 holds, rounding changes nothing, so any difference is the kernel's fault.
TEST_CASE("Products in bfloat16 are those of the rounded factors") {
  const std::string graph =
      GENERATE("(float[2, 13, 77] a, float[77, 70] const_b) => (float[?, ?, ?] y) { $0 y = MatMul(x, w) }",
               "(float[1, 1101] a, float[35, 1101] const_b) => (float[?, ?] y) { $0 y = Gemm <transB = 1> (x, w) }",
               "(float[20, 1101] a, float[1101, 9] const_b) => (float[?, ?] y) { $0 p = MatMul(x, w) y = Relu(p) }",
               "(float[1, 7, 9, 9] a, float[64, 7, 3, 3] const_b) => (float[?, ?, ?, ?] y) { $0 y = Conv <strides = "
               "[2, 2]> (x, w) }");
  const Model plain =
      ParseWithConstants(absl::Substitute("g " + graph, "x = Identity(a) w = Identity(const_b)"), kLatestOpset);
  const Model rounded = ParseWithConstants(absl::Substitute("g " + graph,
                                                            "p0 = Cast <to = 16> (a) x = Cast <to = 1> (p0) "
                                                            "p1 = Cast <to = 16> (const_b) w = Cast <to = 1> (p1)"),
                                           kLatestOpset);
  const std::vector<Datum> inputs = ValueOf(SampleInputs(plain));
  const Datum exact = ValueOf(Interpret(*plain.graph, inputs))[0],
              expected = ValueOf(Interpret(*rounded.graph, inputs))[0];
  const Tolerance tolerance{1e-4, 1e-4};
  REQUIRE(!Compare(exact, expected, tolerance).mismatch.empty());
  const auto mismatch = [&](Precision precision, const Datum& wanted) {
    const Executable executable =
        ValueOf(Executable::Compile(plain, OnednnBackend({2, precision}), {.passes = {.skip = {"amx"}}}));
    return Compare(ValueOf(executable.Run(inputs))[0], wanted, tolerance).mismatch;
  };
  CHECK(mismatch(Precision::kFloat32, exact).empty());
  CHECK(mismatch(Precision::kBfloat16, CpuHasBfloat16() ? expected : exact).empty());
  for (const int64_t disabled : {int64_t{HWY_AVX3 | HWY_AVX2}, int64_t{HWY_AVX3}, int64_t{0}}) {
    hwy::DisableTargets(disabled);
    CHECK(mismatch(Precision::kEmulatedBfloat16, expected).empty());
  }
}

TEST_CASE("A block around a depthwise convolution rounds the factors of its two products") {
  const auto parse = [](int type) {
    return ParseWithConstants(
        absl::Substitute(R"(g (float[2,13,20,20] x, float[77,13,1,1] const_e, float[77,1,3,3] const_d,
          float[19,77,1,1] const_p) => (y) {
        x0 = Cast <to = $0> (x)  x1 = Cast <to = 1> (x0)  e0 = Cast <to = $0> (const_e)  e1 = Cast <to = 1> (e0)
        wide = Conv(x1, e1)  d = Conv <group = 77, pads = [1,1,1,1]> (wide, const_d)
        d0 = Cast <to = $0> (d)  d1 = Cast <to = 1> (d0)  p0 = Cast <to = $0> (const_p)  p1 = Cast <to = 1> (p0)
        y = Conv(d1, p1) })",
                         type));
  };
  const Model plain = parse(1);
  const std::vector<Datum> inputs = ValueOf(SampleInputs(plain));
  const Datum expected = ValueOf(Interpret(*parse(16).graph, inputs))[0];
  // A last bit of the depthwise sums now and then decides a rounding, which moves the results of that pixel.
  const Tolerance tolerance{1e-4, 1e-3, 0.03};
  REQUIRE(!Compare(ValueOf(Interpret(*plain.graph, inputs))[0], expected, tolerance).mismatch.empty());
  std::string plan;
  const Precision precision = CpuHasBfloat16() ? Precision::kBfloat16 : Precision::kEmulatedBfloat16;
  const Executable executable = ValueOf(Executable::Compile(
      plain, OnednnBackend({2, precision}),
      {.passes = {.skip = {"amx"}}, .on_plan = [&](const PlanSummary& summary) { plan = summary.ToString(); }}));
  CHECK(plan.find("expand+depthwise+project") != std::string::npos);
  CHECK(Compare(ValueOf(executable.Run(inputs))[0], expected, tolerance).mismatch.empty());
}

}  // namespace
}  // namespace graphopt::testing
