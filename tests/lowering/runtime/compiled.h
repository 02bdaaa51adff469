// A compiled model that is held against the interpreter.
#pragma once

#include <algorithm>
#include <cmath>

#include "graphopt/backends/onednn.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/lowering/executable.h"
#include "graphopt/passes/surgery.h"
#include "passes/checking/compare.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/testing/seeded_constants.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {

inline Tensor Floats(const std::vector<float>& values) { return Tensor::Of<float>({std::ssize(values)}, values); }
inline std::vector<double> Numbers(const Datum& datum) { return std::get<Tensor>(datum).ToDoubles(); }

inline Tensor Ramp(const Sizes& sizes, float step = 0.37F) {
  std::vector<float> values(*CountElements(sizes));
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(step * static_cast<float>(i + 1));
  return Tensor::Of(sizes, values);
}

// A model on a backend, and the plans that have been made for it.
struct Compiled {
  explicit Compiled(const std::string& text, int max_plans = 64,
                    std::shared_ptr<const Backend> backend = OnednnBackend({2}))
      : model(ParseWithConstants(text)),
        executable(ValueOf(Executable::Compile(
            model, std::move(backend),
            {.max_plans = max_plans, .on_plan = [this](const PlanSummary& plan) { plans.push_back(plan); }}))) {}

  std::vector<Datum> Sample(int64_t batch, uint64_t seed = 0) const {
    return ValueOf(SampleInputs(model, {.seed = seed, .batch_size = batch}));
  }
  void CheckAgainstInterpreter(const std::vector<Datum>& inputs) const {
    const std::vector<Datum> expected = ValueOf(Interpret(*model.graph, inputs));
    const std::vector<Datum> actual = ValueOf(executable.Run(inputs));
    REQUIRE(actual.size() == expected.size());
    for (size_t i = 0; i < actual.size(); ++i) {
      const std::string mismatch = Compare(actual[i], expected[i], {1e-4, 1e-4}).mismatch;
      INFO(mismatch);
      CHECK(mismatch.empty());
    }
  }
  // Those that run on the backend.
  int64_t CountSteps(std::string_view op) const {
    int64_t count = 0;
    for (const PlanSummary& plan : plans)
      count += std::ranges::count_if(plan.steps,
                                     [&](const StepInfo& step) { return step.op == op && step.fallback.empty(); });
    return count;
  }

  std::vector<PlanSummary> plans;
  Model model;
  Executable executable;
};

}  // namespace graphopt::testing
