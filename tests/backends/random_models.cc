#include "tests/backends/random_models.h"

#include "graphopt/ir/onnx.h"
#include "graphopt/lowering/executable.h"
#include "ir/onnx/weight_file.h"
#include "tests/fuzz/generator.h"
#include "tests/fuzz/oracle.h"
#include "tests/fuzz/seeds.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

// False if the model cannot take the inputs of this seed.
bool CheckRun(const Model& model, const std::shared_ptr<const Backend>& backend, bool optimize, uint64_t seed) {
  const std::vector<Datum> inputs = fuzz::RandomInputs(*model.graph, seed, seed % 4 == 0 ? 0 : 1);
  const absl::StatusOr<std::vector<Datum>> expected = fuzz::InterpretCheckingTypes(*model.graph, inputs);
  if (!expected.ok()) return false;
  std::string plans;
  const auto record = [&](const PlanSummary& plan) { plans += plan.ToString(); };
  const absl::StatusOr<Executable> executable =
      Executable::Compile(model, backend, {.optimize = optimize, .on_plan = record, .warms_up = seed % 2 == 0});
  const absl::StatusOr<std::vector<Datum>> actual = executable.ok() ? executable->Run(inputs) : executable.status();
  const std::string fault =
      actual.ok() ? fuzz::Disagreement(*model.graph, inputs, *expected, *actual) : actual.status().ToString();
  if (!fault.empty()) {
    FAIL_CHECK("seed " << seed << " on " << backend->name() << (optimize ? ": " : " with -O0: ") << fault << "\n"
                       << DumpText(model, nullptr).value_or("") << plans);
  }
  return true;
}

}  // namespace

void CheckRandomModels(uint64_t quick_count, absl::FunctionRef<std::shared_ptr<const Backend>(uint64_t)> backend_for) {
  const auto [first, end] = fuzz::Seeds(quick_count);
  uint64_t num_run = 0;
  for (uint64_t seed = first; seed < end; ++seed) {
    const Model made = fuzz::RandomModel(seed, {.any_dtype = seed % 3 == 0});
    const Model model = ValueOf(ModelFromBytes(ValueOf(ModelToBytes(made)), fuzz::OpsWithMystery()));
    num_run += CheckRun(model, backend_for(seed), seed % 5 != 0, seed);
  }
  CHECK(2 * num_run >= end - first);
}

}  // namespace graphopt::testing
