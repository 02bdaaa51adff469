#include "tools/cli/output/verification.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "tools/cli/output/terminal.h"

namespace graphopt::cli {
namespace {

constexpr size_t kMostOutputs = 6;
constexpr size_t kMostRuns = 3;
constexpr size_t kMostGaps = 6;

void PrintOutputs(std::vector<Verification::Output> outputs) {
  if (outputs.size() > kMostOutputs) {
    std::ranges::stable_sort(outputs, {}, [](const auto& one) { return std::pair(one.matches, -one.largest_error); });
    Verification::Output rest{absl::StrCat("and ", outputs.size() - kMostOutputs + 1, " more")};
    for (; outputs.size() >= kMostOutputs; outputs.pop_back()) {
      rest.largest_error = std::max(rest.largest_error, outputs.back().largest_error);
      rest.matches &= outputs.back().matches;
    }
    outputs.push_back(std::move(rest));
  }
  Table table({"output", ">largest error", ""});
  for (const Verification::Output& output : outputs) {
    table.Add({output.name, absl::StrFormat("%.3g", output.largest_error), output.matches ? "ok" : "DIFFERS"});
  }
  table.Print();
}

}  // namespace

absl::StatusOr<Verification> CompareModels(const Model& original, const Model& changed, const InputOptions& inputs,
                                           const ModelLimits& limits, bool converts_interface) {
  ABSL_ASSIGN_OR_RETURN(VerifyOptions options, VerifyOptionsFor(original, inputs, limits));
  options.converts_interface = converts_interface;
  const Progress progress("Comparing outputs");
  return VerifyOutputs(original, changed, options);
}

void PrintVerification(const Verification& verification) {
  PrintOutputs(verification.outputs);
  const auto& [trials, outputs, mismatch, gaps] = verification;
  for (size_t i = 0; i < std::min(trials.size(), kMostRuns); ++i) Print("compared on " + trials[i].description);
  if (trials.size() > kMostRuns) {
    const auto forced = std::ranges::count_if(trials, [](const Trial& trial) { return !trial.forcing.forced.empty(); });
    Print(absl::StrCat("and on ", trials.size() - kMostRuns, " more",
                       forced > 0 ? absl::StrCat("; ", forced, " of all had a condition forced") : ""));
  }
  for (size_t i = 0; i < std::min(gaps.size(), kMostGaps); ++i) Print("not compared: " + gaps[i]);
  if (gaps.size() > kMostGaps) Print(absl::StrCat("and ", gaps.size() - kMostGaps, " more, which --json lists"));
}

Json ToJson(const Verification& verification) {
  Json::Array outputs;
  for (const auto& [name, largest_error, matches] : verification.outputs) {
    outputs.emplace_back(Json::Object{{"name", name}, {"largest_error", largest_error}, {"matches", matches}});
  }
  Json::Array runs;
  for (const Trial& trial : verification.trials) runs.emplace_back(trial.description);
  return Json::Object{{"matches", verification.mismatch.empty()},
                      {"outputs", outputs},
                      {"runs", runs},
                      {"not_compared", Json::Array(verification.gaps.begin(), verification.gaps.end())}};
}

}  // namespace graphopt::cli
