// Which nodes run on a device, and the transfers around them.
#include <bit>
#include <random>

#include "graphopt/ir/interpreter.h"
#include "graphopt/lowering/executable.h"
#include "lowering/placement/min_cut.h"
#include "lowering/runtime/memory_plan.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/lowering/fake_device.h"
#include "tests/testing/seeded_constants.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

// The steps of a warm run, those on the interpreter in brackets.
std::string Steps(const std::string& text, int transfers) {
  const Model model = ParseWithConstants(text);
  const auto backend = std::make_shared<FakeDeviceBackend>();
  const Executable executable = ValueOf(Executable::Compile(model, backend, {.optimize = false}));
  const std::vector<Datum> inputs = ValueOf(SampleInputs(model));
  backend->device()->transfers = 0;
  Profile profile;
  const std::vector<Datum> outputs = ValueOf(executable.Run(inputs, &profile));
  CHECK(backend->device()->transfers == transfers);
  const std::vector<Datum> expected = ValueOf(Interpret(*model.graph, inputs));
  for (size_t i = 0; i < expected.size(); ++i) CHECK(std::get<Tensor>(outputs.at(i)) == std::get<Tensor>(expected[i]));
  std::string steps;
  for (const auto& [step, start, duration] : profile) {
    const bool is_on_device = step->fallback.empty();
    CHECK((duration == FakeDevice::kStepTime) == is_on_device);
    absl::StrAppend(&steps, steps.empty() ? "" : " ", is_on_device ? step->op : "(" + step->op + ")");
  }
  return steps;
}

TEST_CASE("only inputs and outputs are transferred, each once", "[transfers]") {
  CHECK(Steps("g (float[3] x, float[3] const_w, float[3] unused) => (y, z, x) { y = Mul(x, const_w) z = Add(y, x) }",
              3) == "ToDevice Mul Add ToHost ToHost");
}

TEST_CASE("what the device lacks runs on the host", "[transfers]") {
  const std::string text = "g (float[3] x) => (y) { a = Neg(x) b = Sin(a) c = Sin(b) y = Add(a, c) }";
  CHECK(Steps(text, 4) == "ToDevice Neg ToHost (Sin) (Sin) ToDevice Add ToHost");
  CheckFails(
      Executable::Compile(Parse(text), std::make_shared<FakeDeviceBackend>(), {.allow_fallback = false}).status(),
      "it has no sine");
}

TEST_CASE("a node that only moves data runs where that spares transfers", "[transfers]") {
  CHECK(Steps("g (float[2,3] x) => (y) { t = Transpose(x) s = Sin(t) y = Transpose(s) }", 0) ==
        "(Transpose) (Sin) (Transpose)");
  CHECK(Steps("g (float[2] x) => (y) { a = Sin(x) c = Concat <axis = 0> (a, x) y = Neg(c) }", 2) ==
        "(Sin) (Concat) ToDevice Neg ToHost");
  CHECK(Steps("g (float[2,3] x) => (y) { a = Sin(x) t = Transpose(a) y = Neg(t) }", 2) ==
        "(Sin) ToDevice Transpose Neg ToHost");
}

int CountCut(const std::vector<CutGroup>& groups, unsigned left) {
  return static_cast<int>(std::ranges::count_if(groups, [&](CutGroup group) {
    for (const int member : group.members)
      ((left >> member) % 2 == 1 ? group.is_tied_left : group.is_tied_right) = true;
    return group.is_tied_left && group.is_tied_right;
  }));
}

TEST_CASE("the cut is as good as the best of all", "[transfers]") {
  constexpr int kCount = 6;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test is to be repeatable.
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<CutGroup> groups(1 + random() % 12);
    for (CutGroup& group : groups) {
      group = {std::vector<int>(1 + random() % 3), random() % 3 == 0, random() % 3 == 0};
      for (int& member : group.members) member = static_cast<int>(random() % kCount);
    }
    const auto score = [&](unsigned left) { return std::pair(CountCut(groups, left), std::popcount(left)); };
    std::pair best = score(0);
    for (unsigned left = 1; left < 1U << kCount; ++left) best = std::min(best, score(left));
    const std::vector<bool> goes_left = MinCut(kCount, groups);
    unsigned found = 0;
    for (int i = 0; i < kCount; ++i) found |= goes_left[i] ? 1U << i : 0;
    CHECK(score(found) == best);
  }
}

TEST_CASE("buffers that are live together get different blocks", "[transfers]") {
  const std::vector<Lifetime> buffers = {{640, 0, 1}, {64, 1, 2}, {128, 2, 3}, {64, 3, 3}, {1, 0, 3}};
  const BlockPlan plan = PlanBlocks(buffers);
  CHECK(plan.block_bytes == Sizes{640, 64, 64});
  CHECK(plan.blocks == Sizes{0, 1, 0, 1, 2});
}

}  // namespace
}  // namespace graphopt::testing
