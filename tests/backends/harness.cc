#include "tests/backends/harness.h"

#include "graphopt/backends/onednn.h"
#include "graphopt/ir/interpreter.h"
#include "hwy/targets.h"
#include "ir/types/symbols.h"
#include "passes/checking/compare.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/testing/seeded_constants.h"
#include "tests/testing/special_inputs.h"

namespace graphopt::testing {

PlanSummary CheckBackends(const std::string& text, const KernelCheck& check,
                          const std::vector<std::shared_ptr<const Backend>>& backends) {
  INFO(text);
  const Model model = ParseWithConstants(text, check.opset);
  std::vector<Datum> inputs = ValueOf(SampleInputs(model, {1, 2, 7}));
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (Datum& input : inputs) {
    if (check.has_special_inputs) input = MakeInput(TypeOf(input), Inputs::kSpecial, random);
  }
  const std::vector<Datum> expected = ValueOf(Interpret(*model.graph, inputs));
  const auto check_outputs = [&](const std::vector<Datum>& actual) {
    for (size_t i = 0; i < expected.size(); ++i) {
      const std::string mismatch = Compare(actual.at(i), expected[i], {check.tolerance, check.tolerance}).mismatch;
      INFO(mismatch);
      CHECK(mismatch.empty());
    }
  };
  PlanSummary last;
  for (size_t turn = 0; turn < backends.size(); ++turn) {
    std::string plans;
    const auto record = [&](const PlanSummary& plan) { plans += (last = plan).ToString(); };
    const Executable executable = ValueOf(Executable::Compile(model, backends[turn],
                                                              {.passes = {.skip = check.skip},
                                                               .allow_fallback = check.allow_fallback,
                                                               .on_plan = record,
                                                               .warms_up = false}));
    // The second run finds in the arena whatever the first left there.
    std::vector<Datum> actual = ValueOf(executable.Run(inputs));
    RequireOk(executable.RunInto(inputs, actual));
    INFO("backend " << turn + 1 << " of " << backends.size() << "\n" << plans);
    CHECK(plans.find(check.implementation) != std::string::npos);
    check_outputs(actual);
  }

  // The same kernels must cope when sizes only come with the run, which a plan for any sizes has prepared them for.
  Model open = model.Clone();
  for (const Value* input : open.graph->inputs()) {
    Type type = input->type();
    for (int axis = 0; type.is_ranked() && axis < type.rank(); ++axis) {
      // Channels and heads mostly are declared.
      const bool stays = !IsFloat(type.dtype) || type.dim(axis) == 1 || axis == (type.rank() < 4 ? type.rank() - 1 : 1);
      if (!stays) (*type.shape)[axis] = InputSymbol(absl::StrCat("n", type.dim(axis).ToString()), input->index(), axis);
    }
    open.graph->SetInputType(input->index(), std::move(type));
  }
  RequireOk(open.graph->ReinferAll().status());
  std::string plans;
  const auto record = [&](const PlanSummary& plan) { plans += plan.ToString(); };
  const Executable executable = ValueOf(Executable::Compile(
      open, backends.back(), {.passes = {.skip = check.skip}, .on_plan = record, .warms_up = false}));
  std::vector<Datum> actual = ValueOf(executable.Run(inputs));
  RequireOk(executable.RunInto(inputs, actual));
  INFO("with symbols for dims\n" << plans);
  check_outputs(actual);
  return last;
}

PlanSummary CheckOnednn(const std::string& text, const KernelCheck& check) {
  return CheckBackends(text, check, {OnednnBackend({1}), OnednnBackend({2}), OnednnBackend({3})});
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
