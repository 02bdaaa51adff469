#include "tests/backends/harness.h"

#include "graphopt/backends/onednn.h"
#include "graphopt/ir/interpreter.h"
#include "hwy/targets.h"
#include "ir/compare.h"
#include "ir/sample_inputs.h"
#include "tests/testing/seeded_constants.h"

namespace graphopt::testing {

PlanSummary CheckOnednn(const std::string& text, const KernelCheck& check) {
  INFO(text);
  const Model model = ParseWithConstants(text, check.opset);
  const std::vector<Datum> inputs = ValueOf(SampleInputs(model, {1, 2, 7}));
  const std::vector<Datum> expected = ValueOf(Interpret(*model.graph, inputs));
  PlanSummary last;
  for (const int threads : {1, 2, 3}) {
    std::string plans;
    const auto record = [&](const PlanSummary& plan) { plans += (last = plan).ToString(); };
    const Executable executable = ValueOf(Executable::Compile(
        model, OnednnBackend({threads}),
        {.passes = {.skip = check.skip}, .allow_fallback = check.allow_fallback, .on_plan = record}));
    // The second run finds in the arena whatever the first left there.
    std::vector<Datum> actual = ValueOf(executable.Run(inputs));
    RequireOk(executable.RunInto(inputs, actual));
    INFO(threads << " threads\n" << plans);
    CHECK(plans.find(check.implementation) != std::string::npos);
    for (size_t i = 0; i < expected.size(); ++i) {
      const std::string mismatch = Compare(actual.at(i), expected[i], {check.tolerance, check.tolerance}).mismatch;
      INFO(mismatch);
      CHECK(mismatch.empty());
    }
  }
  return last;
}

void CheckOnEachTarget(const std::string& text, const KernelCheck& check) {
  for (const int64_t disabled : {int64_t{0}, int64_t{HWY_AVX3}, int64_t{HWY_AVX3 | HWY_AVX2}}) {
    hwy::DisableTargets(disabled);
    INFO("without Highway's targets " << disabled);
    CheckOnednn(text, check);
  }
  hwy::DisableTargets(0);
}

}  // namespace graphopt::testing
