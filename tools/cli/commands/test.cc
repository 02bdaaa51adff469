// graph-opt test: runs folders in the layout of ONNX's backend tests.
#include "ir/onnx/encoding/data_set.h"
#include "ir/support/files.h"
#include "passes/checking/compare.h"
#include "tools/cli/commands/commands.h"

namespace graphopt::cli {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<Tolerance> ReadTolerance(const fs::path& folder) {
  const fs::path path = folder / "data.json";
  Tolerance tolerance;
  if (std::error_code error; !fs::exists(path, error)) return tolerance;
  ABSL_ASSIGN_OR_RETURN(const SharedBytes bytes, ReadFile(path));
  const auto numbers = ParseNumbers(bytes.view);
  if (!numbers) return Invalid(Quoted(path.string()), " is no JSON object");
  for (const auto& [key, number] : *numbers) {
    if (key == "rtol") tolerance.relative = number;
    if (key == "atol") tolerance.absolute = number;
    if (key == "outliers") tolerance.outliers = number;
  }
  return tolerance;
}

absl::Status RunCase(const fs::path& folder, Workspace& workspace) {
  const std::vector<fs::path> data_sets = FindDataSets(folder);
  if (data_sets.empty()) return Invalid("it has no folder test_data_set_0");
  ABSL_ASSIGN_OR_RETURN(const Tolerance tolerance, ReadTolerance(folder));
  ABSL_ASSIGN_OR_RETURN(const Model model, workspace.Read(folder / "model.onnx"));
  std::optional<Executable> executable;
  for (const fs::path& data_set : data_sets) {
    ABSL_ASSIGN_OR_RETURN(const auto given, ReadInputFiles(data_set, model));
    ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> inputs, OrderInputs(model, given));
    ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> expected, ReadOutputFiles(data_set, model));
    if (!executable) {
      ABSL_ASSIGN_OR_RETURN(executable, workspace.Compile(model));
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<Datum> actual, executable->Run(inputs));
    for (size_t i = 0; i < expected.size(); ++i) {
      const std::string mismatch = Compare(actual[i], expected[i], tolerance).mismatch;
      if (mismatch.empty()) continue;
      return OutputsDiffer(data_set.filename().string(), ", output ", Quoted(model.graph->output_names()[i]), ": ",
                           mismatch);
    }
  }
  return absl::OkStatus();
}

std::string Verdict(const absl::Status& status) {
  return status.ok() ? "passed" : (ExitStatus(status) == 1 ? "refused" : "wrong");
}

}  // namespace

absl::Status TestCommand(const CommandLine& line, Workspace& workspace) {
  std::vector<std::string> roots;
  ABSL_RETURN_IF_ERROR(line.Parse({
      {"Options",
       {
           {"CASES", &roots, "", "Folders with model.onnx and test_data_set_N, or folders of those."},
           workspace.JsonFlag(),
       }},
      workspace.BackendFlags(),
      workspace.PipelineFlags(),
      workspace.DebugFlags(),
  }));
  ABSL_RETURN_IF_ERROR(workspace.Assemble());
  std::vector<fs::path> cases;
  for (const std::string& root : roots) {
    const std::vector<fs::path> found = FindCases(root);
    if (found.empty()) return Invalid(Quoted(root), " is no folder with a model.onnx in or below it");
    cases.insert(cases.end(), found.begin(), found.end());
  }

  std::map<std::string, int64_t> counts = {{"passed", 0}, {"refused", 0}, {"wrong", 0}};
  Json::Array results;
  // The first failure among those with the highest exit status.
  absl::Status worst;
  for (const fs::path& folder : cases) {
    const Progress progress(folder.filename().string());
    const absl::Status status = RunCase(folder, workspace);
    const std::string verdict = Verdict(status);
    ++counts[verdict];
    if (ExitStatus(status) > ExitStatus(worst)) worst = WithContext(Quoted(folder.string()), status);
    results.emplace_back(Json::Object{{"case", folder.string()}, {"result", verdict}, {"reason", status.message()}});
    if (workspace.json) continue;
    Print(Printable(absl::StrCat(verdict, std::string(9 - verdict.size(), ' '), folder.string(),
                                 status.ok() ? "" : ": ", status.message())));
  }
  if (workspace.json) {
    Json::Object report(counts.begin(), counts.end());
    report.emplace_back("cases", results);
    workspace.AddObservations(report);
    Print(Json(report).ToString());
  } else {
    Print(absl::StrCat(counts["passed"], " of ", cases.size(), " passed, ", counts["wrong"], " wrong, ",
                       counts["refused"], " refused"));
  }
  return worst;
}

}  // namespace graphopt::cli
