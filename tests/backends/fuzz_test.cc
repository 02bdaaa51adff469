// The backends on random models. tests/fuzz/README.md says how to run it for longer.
#include "graphopt/backends/onednn.h"
#include "graphopt/backends/reference.h"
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
      Executable::Compile(model, backend, {.optimize = optimize, .on_plan = record});
  const absl::StatusOr<std::vector<Datum>> actual = executable.ok() ? executable->Run(inputs) : executable.status();
  const std::string fault =
      actual.ok() ? fuzz::Disagreement(*model.graph, inputs, *expected, *actual) : actual.status().ToString();
  if (!fault.empty()) {
    FAIL_CHECK("seed " << seed << " on " << backend->name() << (optimize ? ": " : " with -O0: ") << fault << "\n"
                       << DumpText(model, nullptr).value_or("") << plans);
  }
  return true;
}

TEST_CASE("the backends agree with the interpreter on random models", "[fuzz]") {
  const auto [first, end] = fuzz::Seeds();
  uint64_t num_run = 0;
  for (uint64_t seed = first; seed < end; ++seed) {
    const Model made = fuzz::RandomModel(seed, {.any_dtype = seed % 3 == 0});
    const Model model = ValueOf(ModelFromBytes(ValueOf(ModelToBytes(made)), fuzz::OpsWithMystery()));
    const auto backend = seed % 7 == 0 ? ReferenceBackend() : OnednnBackend({2});
    num_run += CheckRun(model, backend, seed % 5 != 0, seed);
  }
  CHECK(2 * num_run >= end - first);
}

}  // namespace
}  // namespace graphopt::testing
