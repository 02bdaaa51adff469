#include "tests/lowering/runtime/serving.h"

#include <algorithm>
#include <latch>
#include <thread>

#include "graphopt/ir/onnx.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/testing/seeded_constants.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {

void CheckOnAllThreads(const std::function<absl::Status(int thread)>& work) {
  std::vector<absl::Status> statuses(kServerThreads);
  std::latch start(kServerThreads);
  std::vector<std::jthread> threads(kServerThreads);
  for (int thread = 0; thread < kServerThreads; ++thread) {
    threads[thread] = std::jthread([&, thread] {
      start.arrive_and_wait();
      statuses[thread] = work(thread);
    });
  }
  threads.clear();
  for (const absl::Status& status : statuses) RequireOk(status);
}

absl::Status CheckIdentical(const std::vector<Datum>& actual, const std::vector<Datum>& expected) {
  const auto is_same = [](const Datum& a, const Datum& b) { return std::get<Tensor>(a) == std::get<Tensor>(b); };
  return std::ranges::equal(actual, expected, is_same) ? absl::OkStatus() : Invalid("the outputs differ");
}

std::string CheckServesThreads(const std::string& text, const std::shared_ptr<const Backend>& backend) {
  constexpr int kMaxPlans = 4;
  constexpr int kBatchSizes = 6;
  // Two of each size, so that runs of one plan differ in their values.
  constexpr int kRequests = 2 * kBatchSizes;
  // Each executable loads the file anew, so that its weights are mapped, and nothing has read them before it does.
  const TemporaryFolder folder;
  RequireOk(SaveModel(ParseWithConstants(text), folder / "model.onnx"));
  const auto load = [&] { return ValueOf(LoadModel(folder / "model.onnx")); };

  std::string steps;
  int plans_needed = 0;
  const auto record = [&](const PlanSummary& plan) { ++plans_needed, steps += plan.ToString(); };
  const Model model = load();
  const Executable alone = ValueOf(Executable::Compile(model, backend, {.on_plan = record}));
  std::vector<std::vector<Datum>> inputs(kRequests);
  // A plan for one shape may choose other kernels than the plan for all, and so round otherwise.
  const Executable prepared = ValueOf(Executable::Compile(model, backend));
  std::vector<std::vector<Datum>> expected(kRequests);
  std::vector<std::vector<Datum>> expected_if_prepared(kRequests);
  for (uint64_t i = 0; i < kRequests; ++i) {
    const int64_t batch_size = 1 + static_cast<int64_t>(i) / 2;
    inputs[i] = ValueOf(SampleInputs(model, {.seed = i, .batch_size = batch_size, .largest_integer = 3}));
    expected[i] = ValueOf(alone.Run(inputs[i]));
    RequireOk(prepared.Prepare(inputs[i]));
    expected_if_prepared[i] = ValueOf(prepared.Run(inputs[i]));
  }

  int plans_made = 0;
  const Executable shared = ValueOf(Executable::Compile(
      load(), backend, {.max_plans = kMaxPlans, .on_plan = [&](const PlanSummary& /*plan*/) { ++plans_made; }}));
  CheckOnAllThreads([&](int thread) -> absl::Status {
    std::vector<Datum> outputs;
    Profile profile;
    for (int run = 0; run < 4 * kRequests; ++run) {
      // Each request comes twice in a row, so that plans are also found, and by several threads at once.
      const int request = (thread + run / 2) % kRequests;
      if (thread % 4 == 1) ABSL_RETURN_IF_ERROR(shared.Prepare(inputs[request], &outputs));
      ABSL_RETURN_IF_ERROR(shared.RunInto(inputs[request], outputs, thread % 4 == 2 ? &profile : nullptr));
      if (CheckIdentical(outputs, expected[request]).ok()) continue;
      ABSL_RETURN_IF_ERROR(CheckIdentical(outputs, expected_if_prepared[request]));
    }
    return absl::OkStatus();
  });
  CHECK(plans_made > plans_needed);
  return steps;
}

}  // namespace graphopt::testing
