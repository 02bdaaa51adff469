#include "tools/cli/verification.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "lowering/demands.h"
#include "tools/cli/terminal.h"

namespace graphopt::cli {

void Verification::Print() const {
  Table table({"output", ">largest error", ""});
  for (const Output& output : outputs) {
    table.Add({output.name, absl::StrFormat("%.3g", output.largest_error), output.matches ? "ok" : "DIFFERS"});
  }
  table.Print();
  for (const std::string& run : runs) cli::Print("compared on " + run);
}

Json Verification::ToJson() const {
  Json::Array items;
  for (const Output& output : outputs) {
    items.emplace_back(
        Json::Object{{"name", output.name}, {"largest_error", output.largest_error}, {"matches", output.matches}});
  }
  return Json::Object{
      {"matches", mismatch.empty()}, {"outputs", items}, {"runs", Json::Array(runs.begin(), runs.end())}};
}

absl::StatusOr<std::vector<Baseline>> RecordBaselines(const Model& model, const InputOptions& options,
                                                      const ModelLimits& limits) {
  ABSL_RETURN_IF_ERROR(CheckDemands(*model.graph, limits));
  const Progress progress("Running the original model");
  constexpr int kSets = 3;
  std::vector<Baseline> baselines;
  ABSL_RETURN_IF_ERROR(WithInputs(model, options, limits, kSets, [&](const Inputs& inputs) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(Baseline baseline, Baseline::Record(model, inputs));
    baselines.push_back(std::move(baseline));
    return absl::OkStatus();
  }));
  return baselines;
}

absl::StatusOr<Verification> CompareModels(const Model& original, const Model& changed, const InputOptions& options,
                                           const ModelLimits& limits) {
  ABSL_RETURN_IF_ERROR(CheckDemands(*changed.graph, limits));
  const WorkLimit limit(limits);
  ABSL_ASSIGN_OR_RETURN(const std::vector<Baseline> baselines, RecordBaselines(original, options, limits));
  const Progress progress("Comparing outputs");
  Verification verification;
  for (const std::string& name : changed.graph->output_names()) verification.outputs.push_back({name});
  for (const Baseline& baseline : baselines) {
    verification.runs.push_back(DescribeInputs(original, baseline.inputs()));
    const absl::StatusOr<std::vector<Comparison>> comparisons = baseline.Check(changed);
    if (!comparisons.ok()) {
      if (!absl::IsInvalidArgument(comparisons.status())) return comparisons.status();
      verification.mismatch = absl::StrCat("the model no longer runs: ", comparisons.status().message());
      verification.outputs.clear();
      break;
    }
    for (size_t i = 0; i < comparisons->size(); ++i) {
      const Comparison& comparison = (*comparisons)[i];
      Verification::Output& output = verification.outputs[i];
      output.largest_error = std::max(output.largest_error, comparison.largest_error);
      output.matches &= comparison.mismatch.empty();
      if (!output.matches && verification.mismatch.empty()) {
        verification.mismatch = absl::StrCat("output ", Quoted(output.name), " changed: ", comparison.mismatch);
      }
    }
  }
  return verification;
}

}  // namespace graphopt::cli
