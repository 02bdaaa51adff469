#include "tests/testing/onnx_suite.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>

#include "absl/strings/str_split.h"
#include "graphopt/ir/onnx.h"
#include "ir/onnx/encoding/data_set.h"
#include "passes/checking/compare.h"
#include "tests/testing/testing.h"

namespace graphopt::testing {
namespace {

namespace fs = std::filesystem;

// Each line is a case's name, a space and the reason.
std::map<std::string, std::string> ReadExceptions() {
  std::map<std::string, std::string> reasons;
  std::ifstream file(SourceRoot() / "tests/onnx_exceptions.txt");
  for (std::string line; std::getline(file, line);) {
    if (!line.empty() && !line.starts_with("#")) reasons.insert(absl::StrSplit(line, absl::MaxSplits(' ', 1)));
  }
  return reasons;
}

bool IsSelected(const std::string& name) {
  const char* filter = std::getenv("GRAPHOPT_CASES");
  const std::vector<std::string> words = absl::StrSplit(filter ? filter : "", ',');
  return std::ranges::any_of(words, [&](const std::string& word) { return name.find(word) != std::string::npos; });
}

absl::Status RunCase(const fs::path& folder, const Engine& engine, bool is_random) {
  ABSL_ASSIGN_OR_RETURN(const Model model, LoadModel(folder / "model.onnx"));
  for (const fs::path& data_set : FindDataSets(folder)) {
    ABSL_ASSIGN_OR_RETURN(const auto given, ReadInputFiles(data_set, model));
    ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> inputs, OrderInputs(model, given));
    ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> actual, engine(model, inputs));
    ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> expected, ReadOutputFiles(data_set, model));
    for (size_t i = 0; i < expected.size(); ++i) {
      if (is_random && TypeOf(actual.at(i)).IsSpelledLike(TypeOf(expected[i]))) continue;
      const Comparison comparison = Compare(actual.at(i), expected[i]);
      if (!comparison.mismatch.empty()) return Invalid("WRONG output ", i, ": ", comparison.mismatch);
    }
  }
  return absl::OkStatus();
}

}  // namespace

void CheckOnnxSuite(const Engine& engine, bool compiles) {
  std::map<std::string, std::string> exceptions = ReadExceptions();
  std::erase_if(exceptions, [&](const auto& entry) { return compiles && entry.second.starts_with("compiled:"); });
  std::string surprises;
  int count = 0;
  for (const fs::path& folder : FindCases(OnnxTestData())) {
    const std::string name = folder.filename();
    if (!IsSelected(name)) continue;
    INFO(name);
    ++count;
    const bool is_random = exceptions.contains(name) && exceptions.at(name).starts_with("random:");
    const absl::Status status = RunCase(folder, engine, is_random);
    if (status.ok() == (is_random || !exceptions.contains(name))) continue;
    absl::StrAppend(&surprises, name, ": ", status.ok() ? "passes, but is listed as an exception" : status.message(),
                    "\n");
  }
  CHECK(count > 0);
  if (!surprises.empty()) FAIL(std::ranges::count(surprises, '\n') << " of " << count << " cases:\n" << surprises);
}

}  // namespace graphopt::testing
