#include "tools/cli/measuring/probe.h"

#include <cmath>

#include "graphopt/ir/onnx.h"
#include "passes/checking/inputs/seeded_constants.h"

namespace graphopt::cli {

absl::StatusOr<Model> ProbeModel(std::string_view graph) {
  ABSL_ASSIGN_OR_RETURN(Model model,
                        ModelFromText(absl::StrCat(R"(<ir_version: 10, opset_import: ["": 23]> )", graph)));
  ABSL_RETURN_IF_ERROR(SeedConstants(model));
  return model;
}

absl::StatusOr<BestRun> RunBest(const Model& model, const std::shared_ptr<const Backend>& backend,
                                absl::Span<const Datum> inputs) {
  using Timer = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  constexpr int kFewestRuns = 3;
  constexpr auto kTime = std::chrono::milliseconds(30);
  ABSL_ASSIGN_OR_RETURN(const Executable executable, Executable::Compile(model, backend, {.warms_up = false}));
  BestRun best{.call = HUGE_VAL, .steps = HUGE_VAL};
  ABSL_RETURN_IF_ERROR(executable.Prepare(inputs, &best.outputs));
  ABSL_RETURN_IF_ERROR(executable.RunInto(inputs, best.outputs));
  const Timer::time_point end = Timer::now() + kTime;
  for (int run = 0; run < kFewestRuns || Timer::now() < end; ++run) {
    const Timer::time_point start = Timer::now();
    ABSL_RETURN_IF_ERROR(executable.RunInto(inputs, best.outputs));
    best.call = std::min(best.call, Seconds(Timer::now() - start).count());
    Profile profile;
    ABSL_RETURN_IF_ERROR(executable.RunInto(inputs, best.outputs, &profile));
    double steps = 0;
    for (const StepTime& time : profile) steps += IsTransfer(*time.step) ? 0 : Seconds(time.duration).count();
    if (steps >= best.steps) continue;
    best.steps = steps;
    best.profile = std::move(profile);
  }
  return best;
}

}  // namespace graphopt::cli
