// What a model carries from one run to the next, on the host and on a device.
#include "graphopt/backends/onednn.h"
#include "graphopt/ir/interpreter.h"
#include "graphopt/lowering/executable.h"
#include "passes/checking/compare.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/lowering/fake_device.h"
#include "tests/testing/seeded_constants.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

constexpr std::string_view kInputs = "g (float[4] x, float[4] const_c, float[4] v, float[4] w) ";

// Three runs against the interpreter, which feeds the next values back itself. Returns the size of the arena.
int64_t CheckRuns(const std::string& rest, const std::shared_ptr<const Backend>& backend) {
  INFO(rest << " on " << backend->name());
  const Model model = ParseWithConstants(absl::StrCat(kInputs, rest));
  std::vector<Datum> inputs = ValueOf(SampleInputs(model));
  int64_t arena_bytes = 0;
  const auto record = [&](const PlanSummary& plan) { arena_bytes = plan.arena_bytes; };
  const Executable executable = ValueOf(Executable::Compile(model, backend, {.on_plan = record, .num_variables = 2}));
  Variables variables = ValueOf(executable.NewVariables({std::get<Tensor>(inputs[1]), std::get<Tensor>(inputs[2])}));
  for (int run = 0; run < 3; ++run) {
    const std::vector<Datum> expected = ValueOf(Interpret(*model.graph, inputs));
    std::vector<Datum> actual;
    RequireOk(executable.RunInto(variables, {inputs[0]}, actual));
    for (const Tensor& value : ValueOf(variables.Read())) actual.emplace_back(value);
    REQUIRE(actual.size() == expected.size());
    for (size_t i = 0; i < actual.size(); ++i) CHECK(Compare(actual[i], expected[i], {1e-5, 1e-5}).mismatch.empty());
    std::copy(expected.end() - 2, expected.end(), inputs.begin() + 1);
  }
  return arena_bytes;
}

TEST_CASE("variables take their next values after every old one is read", "[variables]") {
  for (const char* rest : {
           "=> (y, a, b) { a = Add(v, x) b = Mul(w, x) y = Softmax(v) }",
           "=> (v, a, b) { a = Add(v, w) b = Softmax(v) }",
           "=> (x, w, v) {}",
           "=> (w, v, w) {}",
           "=> (a, a, a) { a = Sub(v, w) }",
           "=> (y, x, const_c) { y = Sin(v) }",
           "=> (x, a, b) { a = Sin(w) b = Sin(v) }",
           "=> (y, a, w) { y = NonZero(v) a = Add(v, x) }",
       }) {
    CheckRuns(rest, OnednnBackend({1}));
    CheckRuns(rest, std::make_shared<FakeDeviceBackend>());
  }
}

TEST_CASE("a variable that its update reads last is updated in place", "[variables]") {
  CHECK(CheckRuns("=> (y, a, b) { y = Softmax(v) a = Add(v, x) b = Softmax(w) }", OnednnBackend({1})) == 0);
}

TEST_CASE("an executable names its inputs and outputs, but not its variables", "[variables]") {
  const Model model =
      Parse("g (float[n] x, float[4] unused, float[4] v) => (z, y, a) { y = Abs(x) z = Abs(x) a = Neg(v) }");
  const Executable executable = ValueOf(Executable::Compile(model, OnednnBackend({1}), {.num_variables = 1}));
  CHECK(executable.input_names() == std::vector<std::string>{"x", "unused"});
  CHECK(executable.output_names() == std::vector<std::string>{"z", "y"});
}

TEST_CASE("variables are checked", "[variables]") {
  const auto compile = [](std::string_view text, int count) {
    return Executable::Compile(Parse(text), OnednnBackend({1}), {.num_variables = count});
  };
  CheckFails(compile("g (float[4] v) => (a) { a = Neg(v) }", 2).status(), "too few");
  CheckFails(compile("g (float[n] v) => (a) { a = Neg(v) }", 1).status(), "no static tensor");
  CheckFails(compile("g (float[4] v) => (a) { a = ReduceSum(v) }", 1).status(), "its next value is float[1]");
  const Executable one = ValueOf(compile("g (float[4] v) => (a) { a = Neg(v) }", 1));
  const Executable other = ValueOf(compile("g (float[5] v) => (a) { a = Abs(v) }", 1));
  CheckFails(one.Run({}).status(), "has variables");
  CheckFails(one.NewVariables({}).status(), "was given 0");
  CheckFails(one.NewVariables({Tensor(DType::kFloat32, {5})}).status(), "must be float[4]");
  Variables variables = ValueOf(one.NewVariables({Tensor(DType::kFloat32, {4})}));
  std::vector<Datum> outputs;
  CheckFails(other.RunInto(variables, {}, outputs), "not this model's");
  RequireOk(ValueOf(compile("g (float[4] v) => (a) { a = Exp(v) }", 1)).RunInto(variables, {}, outputs));
  CHECK(ValueOf(variables.Read())[0].ToDoubles() == std::vector<double>(4, 1));
}

}  // namespace
}  // namespace graphopt::testing
