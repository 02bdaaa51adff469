#include "tests/backends/random_models.h"

#include <iostream>

#include "graphopt/ir/onnx.h"
#include "graphopt/lowering/executable.h"
#include "ir/onnx/export/weight_file.h"
#include "tests/fuzz/generator.h"
#include "tests/fuzz/oracle.h"
#include "tests/fuzz/seeds.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

// What went wrong, with the plans. Nothing if the model takes none of the inputs of this seed. One executable gets them
// all, so its plans meet sizes that they were not made for.
std::optional<std::string> FaultOf(const Model& model, const std::shared_ptr<const Backend>& backend, uint64_t seed) {
  std::string plans;
  const auto record = [&](const PlanSummary& plan) { plans += plan.ToString(); };
  const bool optimize = seed % 5 != 0;
  const bool is_static =
      std::ranges::all_of(model.graph->inputs(), [](const Value* x) { return x->type().is_static(); });
  std::optional<absl::StatusOr<Executable>> executable;
  for (uint64_t call = 0; call < (is_static ? 1 : 4); ++call) {
    const std::vector<Datum> inputs = fuzz::VariedInputs(*model.graph, seed + 1'000'003 * call);
    const absl::StatusOr<std::vector<Datum>> expected = fuzz::InterpretCheckingTypes(*model.graph, inputs);
    // A run that the model refuses must spoil no later one.
    if (fuzz::IsRefusal(expected.status()) && executable) (*executable)->Run(inputs).IgnoreError();
    if (fuzz::IsRefusal(expected.status())) continue;
    if (!expected.ok()) return expected.status().ToString();
    if (!executable) {
      executable =
          Executable::Compile(model, backend, {.optimize = optimize, .on_plan = record, .warms_up = seed % 8 < 4});
    }
    absl::Status status = executable->status();
    if (status.ok() && call == 3) status = (*executable)->Prepare(inputs);
    const absl::StatusOr<std::vector<Datum>> actual = status.ok() ? (*executable)->Run(inputs) : status;
    const std::string fault =
        actual.ok() ? fuzz::Disagreement(*model.graph, inputs, *expected, *actual) : actual.status().ToString();
    if (fault.empty()) continue;
    std::string types;
    for (const Datum& input : inputs) absl::StrAppend(&types, " ", TypeOf(input).ToString());
    return absl::StrCat(backend->name(), optimize ? "" : " with -O0", ", call ", call, " on", types, ": ", fault, "\n",
                        plans);
  }
  return executable ? std::optional("") : std::nullopt;
}

}  // namespace

void CheckRandomModels(uint64_t quick_count, absl::FunctionRef<std::shared_ptr<const Backend>(uint64_t)> backend_for) {
  const auto [first, end] = fuzz::Seeds(quick_count);
  uint64_t num_run = 0;
  for (uint64_t seed = first; seed < end; ++seed) {
    const Model made = fuzz::RandomModel(seed, {.any_dtype = seed % 3 == 0});
    const Model model = ValueOf(ModelFromBytes(ValueOf(ModelToBytes(made)), fuzz::OpsWithMystery()));
    const std::shared_ptr<const Backend> backend = backend_for(seed);
    const std::optional<std::string> fault = FaultOf(model, backend, seed);
    num_run += fault.has_value();
    if (fault.value_or("").empty()) continue;
    const Model reduced = fuzz::FirstFailingPart(
        model, [&](const Model& part) { return !FaultOf(part, backend, seed).value_or("").empty(); });
    // Catch2 would wrap the lines.
    std::cout << "seed " << seed << ": " << FaultOf(reduced, backend, seed).value_or("") << "\n"
              << DumpText(reduced, nullptr).value_or("");
    FAIL_CHECK("the model of seed " << seed << " is printed above");
  }
  CHECK(2 * num_run >= end - first);
}

}  // namespace graphopt::testing
