#include "tools/cli/verification.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "tools/cli/terminal.h"

namespace graphopt::cli {
namespace {

std::string DescribeInputs(const Model& model, const Inputs& inputs) {
  std::string text;
  for (const Value* input : model.graph->inputs()) {
    if (model.defaults.contains(input->name())) continue;
    absl::StrAppend(&text, text.empty() ? "" : ", ", Quoted(input->name()), " ",
                    TypeOf(inputs[input->index()]).ToString());
  }
  return text.empty() ? "no inputs" : text;
}

}  // namespace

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

absl::StatusOr<std::vector<Baseline>> RecordBaselines(const Model& model, const InputOptions& options) {
  const Progress progress("Running the original model");
  ABSL_ASSIGN_OR_RETURN(std::vector<Inputs> sets, MakeInputs(model, options));
  std::vector<Baseline> baselines;
  for (Inputs& inputs : sets) {
    absl::StatusOr<Baseline> baseline = Baseline::Record(model, std::move(inputs));
    if (!baseline.ok()) return WithContext("cannot run the original model", baseline.status());
    baselines.push_back(*std::move(baseline));
  }
  return baselines;
}

absl::StatusOr<Verification> CompareModels(const Model& original, const Model& changed, const InputOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Baseline> baselines, RecordBaselines(original, options));
  const Progress progress("Comparing outputs");
  Verification verification;
  for (const std::string& name : changed.graph->output_names()) verification.outputs.push_back({name});
  for (const Baseline& baseline : baselines) {
    verification.runs.push_back(DescribeInputs(original, baseline.inputs()));
    const absl::StatusOr<std::vector<Comparison>> comparisons = baseline.Check(changed);
    if (!comparisons.ok()) {
      if (!absl::IsInvalidArgument(comparisons.status())) return comparisons.status();
      verification.mismatch = absl::StrCat("only the original model runs: ", comparisons.status().message());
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
