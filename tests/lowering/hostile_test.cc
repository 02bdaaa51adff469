// The models that the fuzzers found, in small. hostile_models.txt gives their format.
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "graphopt/backends/onednn.h"
#include "graphopt/lowering/executable.h"
#include "ir/support/files.h"
#include "passes/checking/inputs/sample_inputs.h"
#include "tests/libfuzzer/pipeline.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

using Halves = std::pair<std::string_view, std::string_view>;

Halves SplitAt(std::string_view text, std::string_view mark) { return absl::StrSplit(text, absl::MaxSplits(mark, 1)); }

absl::Status Run(const Model& model) {
  const CompileOptions options{.limits = {.max_memory = 1 << 26}};
  ABSL_ASSIGN_OR_RETURN(const Executable executable, Executable::Compile(model, OnednnBackend({1}), options));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> inputs, SampleInputs(model, {}));
  return executable.Run(inputs).status();
}

void CheckCase(std::string_view text) {
  const auto [title, body] = SplitAt(text, "\n");
  INFO(title);
  auto [source, outcome] = SplitAt(body, "\n--- ");
  outcome = SplitAt(outcome, "\n").first;
  int opset = kLatestOpset;
  if (absl::ConsumePrefix(&source, "opset: ")) {
    REQUIRE(absl::SimpleAtoi(SplitAt(source, "\n").first, &opset));
    source = SplitAt(source, "\n").second;
  }
  const absl::StatusOr<Model> model = TryParse(source, opset);
  for (int choice = 0; model.ok() && choice < fuzz::kNumChoices; ++choice) fuzz::RunPipeline(*model, choice);
  const absl::Status status = model.ok() ? Run(*model) : model.status();
  if (absl::ConsumePrefix(&outcome, "refused: ")) return CheckFails(status, outcome);
  REQUIRE(outcome == "runs");
  RequireOk(status);
}

TEST_CASE("A hostile model runs or is refused with the cause") {
  const SharedBytes file = ValueOf(ReadFile(SourceRoot() / "tests/lowering/hostile_models.txt"));
  const std::vector<std::string_view> parts = absl::StrSplit(file.view, "\n=== ");
  REQUIRE(parts.size() > 1);
  std::for_each(parts.begin() + 1, parts.end(), CheckCase);
}

}  // namespace
}  // namespace graphopt::testing
